envd_layer(USES base fs LIBRARIES re2)
envd_hot_sources(glob_pattern.cpp ignore_rules.cpp prefilter.cpp)
