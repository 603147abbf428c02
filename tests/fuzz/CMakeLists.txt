file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

if(ENVD_SANITIZE MATCHES "fuzzer")
  list(FILTER sources EXCLUDE REGEX "/replay.cpp$")
  add_link_options(-fsanitize=fuzzer)
endif()
add_executable(fuzzer ${sources})
target_include_directories(fuzzer PRIVATE .)
target_precompile_headers(fuzzer REUSE_FROM envd_base)
envd_fuzzed_sources(fuzz.cpp scripted_stream.cpp)
target_link_libraries(fuzzer PRIVATE envd_agent envd_bridge envd_launcher_vsock)
# targets/agent.cpp swaps the two route tables for harmless ones.
target_link_options(fuzzer PRIVATE LINKER:--wrap=_ZN4envd5agent6routesEv,--wrap=_ZN4envd5agent11code_routesEv)
