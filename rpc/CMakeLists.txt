find_package(nlohmann_json 3.11 REQUIRED CONFIG)

envd_layer(USES base LIBRARIES Boost::headers nlohmann_json::nlohmann_json md)
envd_hot_sources(codec/codec.cpp codec/json_decode.cpp codec/json_encode.cpp)
