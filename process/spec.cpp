#include "process/spec.hpp"

#include <algorithm>
#include <cstring>

#include "base/budget.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::process {
namespace {

bool has_nul(const std::string& text) { return text.find('\0') != std::string::npos; }

}  // namespace

Result<> check_environment(const Environment& env) {
  for (const auto& [name, value] : env) {
    if (name.empty() || contains(name, "=") || has_nul(name) || has_nul(value)) {
      return fail(Code::invalid_argument, "the variable '{}' needs a name without '=', and no NUL byte",
                  printable(cut(name, '=').first));
    }
  }
  return {};
}

Result<> check_spec(const CommandSpec& spec) {
  const Invocation& asked = spec.invocation;
  if (asked.program.empty()) return fail(Code::invalid_argument, "cmd is empty");
  if (has_nul(asked.program) || has_nul(spec.directory) || std::any_of(asked.args.begin(), asked.args.end(), has_nul)) {
    return fail(Code::invalid_argument, "cmd, args and cwd cannot hold a NUL byte");
  }
  if (spec.limits.memory_bytes < 0) return fail(Code::invalid_argument, "limits.memoryBytes is negative");
  TRY(check_environment(spec.base_env));
  return check_environment(asked.env);
}

std::string Ending::status() const {
  if (signal == 0) return fmt::format("exit status {}", exit_code);
  const char* known = ::sigdescr_np(signal);
  std::string description = known ? known : fmt::format("signal {}", signal);
  if (description[1] == to_lower(description[1]) && description[1] != '/') description[0] = to_lower(description[0]);
  return fmt::format("signal: {}{}", description, dumped_core ? " (core dumped)" : "");
}

std::size_t Invocation::footprint() const {
  std::size_t bytes = heap_size(program) + footprint_of(env) + (cwd ? heap_size(*cwd) : 0);
  for (const std::string& argument : args) bytes += sizeof(std::string) + heap_size(argument);
  return bytes;
}

}  // namespace envd::process
