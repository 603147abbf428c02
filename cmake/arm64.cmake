# Cross-compiles for arm64 with Debian's compiler. `ENVD_PRESET=arm64 ./dev build envd` installs it, and unpacks
# the arm64 libraries into build/arm64/sysroot. Header-only libraries are this machine's own.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

cmake_path(SET sysroot NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../build/arm64/sysroot")
set(CMAKE_CXX_FLAGS_INIT "-isystem ${sysroot}/usr/include")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${sysroot}/usr/lib/aarch64-linux-gnu")
# Boost's headers are portable, but Debian installs their CMake package under the build machine's architecture.
file(GLOB boost_package /usr/lib/*/cmake/Boost-1.81.*)
cmake_path(GET boost_package PARENT_PATH packages)
list(APPEND CMAKE_PREFIX_PATH "${packages}")
