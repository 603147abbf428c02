cmake_minimum_required(VERSION 3.25)
project(envd VERSION 1.0.0 LANGUAGES CXX)

include(cmake/flags.cmake)
include(cmake/layer.cmake)

find_package(Boost 1.81 REQUIRED CONFIG)

add_subdirectory(base)
add_subdirectory(pty)
add_subdirectory(process)
add_subdirectory(fs)
add_subdirectory(rpc)
add_subdirectory(guest)
add_subdirectory(code)
add_subdirectory(agent)
add_subdirectory(cli)
if(NOT CMAKE_CROSSCOMPILING)  # The cross build has only the agent's libraries.
  add_subdirectory(bridge)
endif()
add_subdirectory(packaging)
add_subdirectory(bench/client EXCLUDE_FROM_ALL)
add_subdirectory(tests/probe EXCLUDE_FROM_ALL)
add_subdirectory(tests/unit EXCLUDE_FROM_ALL)
