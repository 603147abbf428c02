envd_layer(USES base process)

# Each driver becomes a string literal, which language.cpp includes.
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.py drivers/*.cjs drivers/*.sh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${drivers})
foreach(driver IN LISTS drivers)
  cmake_path(GET driver FILENAME name)
  file(READ "${driver}" text)
  file(CONFIGURE OUTPUT "embedded/${name}.inc" CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endforeach()
target_include_directories(envd_code PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
