envd_layer(USES base pty fs rpc agent)

# envd-e2b is the drop-in for E2B's templates, which start the agent with no arguments.
foreach(program envd envd-e2b)
  add_executable(${program} main.cpp)
  target_link_libraries(${program} PRIVATE envd_cli)
  envd_link_statically(${program})
  if(NOT ENVD_SANITIZE)
    target_link_options(${program} PRIVATE LINKER:--wrap=__cxa_demangle)  # see main.cpp
  endif()
endforeach()
target_compile_definitions(envd-e2b PRIVATE ENVD_BUILT_IN_PROFILE="e2b")
