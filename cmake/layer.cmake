# envd_layer([USES layer...] [LIBRARIES library...])
#
# Makes the current folder a library from every .cpp below it, except main.cpp and folders that are layers themselves.
# base/ is the layer `base` and the target envd_base; bridge/guest/ is bridge_guest. A layer sees its own headers and
# those of the layers that it names, through a directory of links, so a forbidden #include fails.
function(envd_layer)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES" ${ARGN})
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE folder)
  string(REPLACE "/" "_" name "${folder}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
  list(REMOVE_ITEM sources main.cpp)
  file(GLOB inner_layers CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
  foreach(inner IN LISTS inner_layers)
    cmake_path(GET inner PARENT_PATH inner)
    list(FILTER sources EXCLUDE REGEX "^${inner}/")
  endforeach()
  list(TRANSFORM sources PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")

  set(view "${PROJECT_BINARY_DIR}/include/${name}")
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY "${view}/${parent}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${view}/${folder}" SYMBOLIC)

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
    list(FILTER sources EXCLUDE REGEX "/version\\.cpp$")  # with no file that uses the PCH, base would not build one
    envd_fuzzed_sources(${sources})
  endif()
  set_property(GLOBAL APPEND PROPERTY ENVD_LAYERS envd_${name})
endfunction()

# Optimises the named files of this folder for speed, in every build: tests send megabytes through them.
function(envd_hot_sources)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -O2)
  set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Optimises the files where fuzzers spend their time. Optimising every file would double the build time.
function(envd_fuzzed_sources)
  if(ENVD_SANITIZE MATCHES "fuzzer")
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -O1)
    set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()
