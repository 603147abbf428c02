envd_layer(USES base LIBRARIES seccomp)
if(ENVD_SANITIZE)
  set_property(SOURCE confine.cpp APPEND PROPERTY COMPILE_DEFINITIONS ENVD_SANITIZED)
endif()

# Linked statically: one runs for each sandbox, and shared libraries would add to the private memory of each.
add_executable(envd-vsock main.cpp)
target_link_libraries(envd-vsock PRIVATE envd_launcher_vsock)
envd_link_statically(envd-vsock)
