#include "rpc/messages/upgrade.hpp"

#include <elf.h>

#include "base/fd.hpp"

namespace envd::msg {

Result<std::string> read_agent(const std::string& path) {
  TRY_LET(file, open_at(AT_FDCWD, path, O_RDONLY));
  Result<std::string> program = read_all(file.get(), largest_agent);
  if (!program) return program.error().with_context(path);
  if (!program->starts_with(ELFMAG)) return fail(Code::invalid_argument, "'{}' is not an ELF program", path);
  return program;
}

}  // namespace envd::msg
