// `setup` and `doctor` are mostly about templates, so they are in envd-template, which is installed beside this
// program.
#include <filesystem>

#include "base/fd.hpp"
#include "bridge/commands/commands.hpp"

namespace envd::bridge {

Result<> setup_command(Arguments arguments) {
  const std::string builder = std::filesystem::read_symlink("/proc/self/exe").replace_filename("envd-template");
  if (::access(builder.c_str(), R_OK) < 0) return os_error(errno, "this needs '{}', from the same package", builder);
  std::vector<const char*> words = {"python3", builder.c_str()};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  words.push_back(nullptr);
  ::execvp(words[0], const_cast<char* const*>(words.data()));
  return fail(Code::not_found, "python3 is missing: apt-get install python3");
}

}  // namespace envd::bridge
