// `setup` and `doctor` are mostly about templates, so they are in envd-template, which is installed beside this
// program.
#include <filesystem>

#include "base/child.hpp"
#include "base/fd.hpp"
#include "bridge/commands/commands.hpp"

namespace envd::bridge {
namespace {

Result<> run_in_builder(const char* verb, Arguments arguments) {
  const std::string builder = std::filesystem::read_symlink("/proc/self/exe").replace_filename("envd-template");
  if (::access(builder.c_str(), R_OK) < 0) return os_error(errno, "this needs '{}', from the same package", builder);
  std::vector<std::string> words = {"python3", builder, verb};
  words.insert(words.end(), arguments.begin(), arguments.end());
  ::execvp("python3", c_strings(words).data());
  return fail(Code::not_found, "python3 is missing: apt-get install python3");
}

}  // namespace

Result<> setup_command(Arguments arguments) { return run_in_builder("setup", arguments); }
Result<> doctor_command(Arguments arguments) { return run_in_builder("doctor", arguments); }

}  // namespace envd::bridge
