envd_layer(USES base pty fs rpc agent)

add_executable(envd main.cpp)
target_link_libraries(envd PRIVATE envd_cli)
envd_link_statically(envd)
