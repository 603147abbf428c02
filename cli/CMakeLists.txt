envd_layer(USES base pty fs rpc agent)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS null_streams.cpp)
file(STRINGS null_streams.cpp stream_wraps REGEX "^ENVD_WRAP")
list(TRANSFORM stream_wraps REPLACE "ENVD_WRAP\\((.*)\\)" "LINKER:--wrap=\\1,--undefined=__wrap_\\1")

# envd-e2b is the drop-in for E2B's templates, which start the agent with no arguments.
foreach(program envd envd-e2b)
  add_executable(${program} main.cpp)
  # The daemon's objects are linked first, so the linker keeps their copy of each template instantiation. An idle agent
  # then maps no client code.
  foreach(layer base rpc process agent)
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:envd_${layer}>)
  endforeach()
  target_link_libraries(${program} PRIVATE envd_cli)
  envd_link_statically(${program})
  if(NOT ENVD_SANITIZE)
    target_link_options(${program} PRIVATE LINKER:--wrap=__cxa_demangle)  # see main.cpp
    target_link_options(${program} PRIVATE ${stream_wraps})
  endif()
endforeach()
target_compile_definitions(envd-e2b PRIVATE ENVD_BUILT_IN_PROFILE="e2b")
