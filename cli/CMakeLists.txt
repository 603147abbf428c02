add_executable(envd main.cpp)
target_link_libraries(envd PRIVATE envd_agent)
envd_link_statically(envd)
