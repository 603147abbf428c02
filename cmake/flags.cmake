# Compiler and linker settings for every target.
set(ENVD_SANITIZE "" CACHE STRING "What to pass to -fsanitize=; such builds link dynamically")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_DEBUG "-O0 -g1 -D_GLIBCXX_ASSERTIONS")
# Optimise for size: most time is spent in the kernel, and each page of code costs memory in every sandbox. Hot files
# get -O2 through envd_hot_sources().
set(CMAKE_CXX_FLAGS_RELEASE "-Os -DNDEBUG -D_FORTIFY_SOURCE=2")
set(CMAKE_EXE_LINKER_FLAGS_RELEASE "-s")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # At -Os every memcpy would be `rep movsb`, which on AMD is many times slower than libc's.
  string(APPEND CMAKE_CXX_FLAGS_RELEASE " -mstringop-strategy=libcall")
  include(CheckCXXSymbolExists)
  check_cxx_symbol_exists(DT_RELR elf.h ENVD_LIBC_HAS_RELR)
  if(ENVD_LIBC_HAS_RELR)  # 100 KiB less to read at each start
    string(APPEND CMAKE_EXE_LINKER_FLAGS_RELEASE " -Wl,-z,pack-relative-relocs")
  endif()
endif()

add_compile_options(
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  -fPIE -fstack-protector-strong -fstack-clash-protection -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:-z,relro,-z,now,-z,noexecstack)

if(ENVD_SANITIZE)
  # The vptr check needs a pipe, so in tests that exhaust file descriptors it reports every object as invalid.
  add_compile_options(-fsanitize=${ENVD_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${ENVD_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # As two shared libraries, only one of the runtimes would heed log_path.
    add_link_options(-static-libasan -static-libubsan -fuse-ld=gold)
  else()
    add_link_options(-fuse-ld=lld)
  endif()
endif()

# Links a program statically. glibc warns about calls that still need shared libraries; those warnings are fatal.
function(envd_link_statically target)
  if(NOT ENVD_SANITIZE)
    target_link_options(${target} PRIVATE -static-pie LINKER:--fatal-warnings)
  endif()
endfunction()
