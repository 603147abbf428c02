file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
get_property(layers GLOBAL PROPERTY ENVD_LAYERS)

add_executable(unit-tests ${sources})
target_include_directories(unit-tests PRIVATE .)
# Optimising test macros only costs build time.
target_compile_options(unit-tests PRIVATE -O0 -U_FORTIFY_SOURCE)
target_precompile_headers(unit-tests PRIVATE "${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp" <catch2/catch.hpp>)
set_property(SOURCE main.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(unit-tests PRIVATE ${layers})
