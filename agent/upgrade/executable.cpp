#include "agent/upgrade/executable.hpp"

#include <elf.h>
#include <sys/mman.h>

#include <cstring>

#include "rpc/messages/upgrade.hpp"

// From the linker.
extern "C" const Elf64_Ehdr __ehdr_start;

namespace envd::agent {
namespace {

constexpr unsigned memfd_exec = 0x10;  // MFD_EXEC: Linux 6.3 and later may require it, and older kernels reject it

template <class T>
bool read_at(int file, std::uint64_t offset, T& into) {
  return ::pread(file, &into, sizeof into, static_cast<off_t>(offset)) == sizeof into;
}

// Checks for truncation too: a binary that lacks only its last pages may well start, and crash later.
Result<> check_elf(int file, std::uint64_t size) {
  Elf64_Ehdr header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return fail(Code::invalid_argument, "the file is not an ELF program");
  }
  if (header.e_machine != __ehdr_start.e_machine || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return fail(Code::invalid_argument, "the file is for another CPU (ELF machine {}, not {})", header.e_machine,
                __ehdr_start.e_machine);
  }
  const auto is_within = [size](std::uint64_t offset, std::uint64_t length) {
    return offset <= size && length <= size - offset;
  };
  bool is_whole = is_within(header.e_shoff, std::uint64_t{header.e_shnum} * header.e_shentsize);
  for (std::uint64_t index = 0; index < header.e_phnum && is_whole; ++index) {
    Elf64_Phdr segment{};
    is_whole = read_at(file, header.e_phoff + index * header.e_phentsize, segment) &&
               is_within(segment.p_offset, segment.p_filesz);
  }
  return is_whole ? Result<>() : fail(Code::invalid_argument, "the file is truncated, at {} bytes", size);
}

}  // namespace

Task<Result<Fd>> receive_executable(http::Exchange& exchange) {
  Fd file(::memfd_create("envd", MFD_CLOEXEC | MFD_ALLOW_SEALING | memfd_exec));
  if (!file && errno == EINVAL) file = Fd(::memfd_create("envd", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) co_return os_error(errno, "memfd_create");
  const std::uint64_t limit = std::min<std::uint64_t>(msg::largest_agent, machine_memory() / 4);
  std::uint64_t size = 0;
  while (true) {
    CO_TRY_LET(piece, co_await exchange.read_body());
    if (piece.empty()) break;
    size += piece.size();
    if (size > limit)
      co_return fail(Code::invalid_argument, "the file has more than {} MiB", limit >> 20).with_status(413);
    CO_TRY(write_all(file.get(), piece));
  }
  if (::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
    co_return os_error(errno, "seal");
  CO_TRY(check_elf(file.get(), size));
  co_return std::move(file);
}

}  // namespace envd::agent
