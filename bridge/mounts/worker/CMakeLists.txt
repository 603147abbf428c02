envd_layer(USES bridge_mounts_folder rpc LIBRARIES fuse3 seccomp)
if(ENVD_SANITIZE)
  set_property(SOURCE confine.cpp APPEND PROPERTY COMPILE_DEFINITIONS ENVD_SANITIZED)
endif()
