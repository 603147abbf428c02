add_executable(bench-client main.cpp commands.cpp files.cpp target.cpp)
target_compile_options(bench-client PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(bench-client PRIVATE envd_rpc)
