add_executable(codec-probe main.cpp)
target_link_libraries(codec-probe PRIVATE envd_agent)
