find_package(nlohmann_json 3.11 REQUIRED CONFIG)

envd_layer(USES bridge_egress_policy bridge_tls LIBRARIES cares seccomp nlohmann_json::nlohmann_json)
if(ENVD_SANITIZE)
  set_property(SOURCE confine.cpp APPEND PROPERTY COMPILE_DEFINITIONS ENVD_SANITIZED)
endif()
