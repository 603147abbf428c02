envd_layer(LIBRARIES Boost::headers md z)
envd_hot_sources(base64.cpp base64_vector.cpp json_writer.cpp time.cpp utf8.cpp)
set_property(SOURCE version.cpp APPEND PROPERTY COMPILE_DEFINITIONS ENVD_VERSION="${PROJECT_VERSION}")
