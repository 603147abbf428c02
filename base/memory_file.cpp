#include "base/memory_file.hpp"

#include <sys/mman.h>

namespace envd {

Result<Fd> memory_file(std::string_view content) {
  Fd file(::memfd_create("envd", MFD_CLOEXEC));
  if (!file) return os_error(errno, "memfd_create");
  TRY(write_all(file.get(), content));
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace envd
