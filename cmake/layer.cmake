# envd_layer([USES layer...] [LIBRARIES library...])
#
# Makes the current folder the library envd_<folder>, from every .cpp below it but main.cpp. A layer sees its own
# headers and those of the layers that it names, through a directory of links, so a forbidden #include fails.
function(envd_layer)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES" ${ARGN})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")

  set(view "${PROJECT_BINARY_DIR}/include/${name}")
  file(MAKE_DIRECTORY "${view}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${view}/${name}" SYMBOLIC)

  add_library(envd_${name} STATIC ${sources})
  target_include_directories(envd_${name} PUBLIC "${view}")
  list(TRANSFORM ARG_USES PREPEND envd_)
  target_link_libraries(envd_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LIBRARIES})
  if(name STREQUAL "base")
    target_precompile_headers(envd_base PRIVATE "${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp")
  else()
    target_precompile_headers(envd_${name} REUSE_FROM envd_base)
  endif()
  if(name MATCHES "^(base|rpc)$")
    list(FILTER sources EXCLUDE REGEX "/version\\.cpp$")  # with no file that uses it, base would make no PCH
    envd_fuzzed_sources(${sources})
  endif()
  set_property(GLOBAL APPEND PROPERTY ENVD_LAYERS envd_${name})
endfunction()

# Optimises the named files of this folder for speed, in every build: tests send megabytes through them.
function(envd_hot_sources)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -O2)
  set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Optimises the files where fuzzers spend their time. For all files, that would double the time of the asan build.
function(envd_fuzzed_sources)
  if(ENVD_SANITIZE MATCHES "fuzzer")
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -O1)
    set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()
