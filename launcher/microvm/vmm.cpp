#include "launcher/microvm/vmm.hpp"

#include "base/text.hpp"
#include "launcher/console.hpp"

namespace envd::launcher {
namespace {

// The kernel command line supports only double quotes, and has no way to escape one.
Result<std::string> kernel_quote(const std::string& word) {
  if (contains(word, "\"")) return fail(Code::internal, "a kernel argument cannot hold a double quote: {}", word);
  const std::size_t space = word.find_first_of(" \t\n\v\f\r");
  if (space == std::string::npos) return word;
  const std::size_t equals = word.find('=');
  const std::size_t start = equals < space ? equals + 1 : 0;
  return fmt::format("{}\"{}\"", word.substr(0, start), word.substr(start));
}

}  // namespace

Error Vmm::explain(const Error& error) const {
  if (!process().exits_within(5s)) return error;
  return with_console(Error(Code::internal, process().exit_reason()), console_tail(directory_, true));
}

Result<std::string> kernel_command_line(const Template& description, std::string_view own,
                                        std::string_view token_hash) {
  // A panic reboots at once, which ends the VMM and so frees the guest's memory.
  std::string line = fmt::format("quiet panic=-1 console=ttyS0 {}", own);
  if (!token_hash.empty()) line += fmt::format(" envd.token-sha512={}", token_hash);
  std::vector<std::string> arguments = description.kernel_args;
  if (!description.init_args.empty()) arguments.emplace_back("--");
  arguments.insert(arguments.end(), description.init_args.begin(), description.init_args.end());
  for (const std::string& argument : arguments) {
    TRY_LET(quoted, kernel_quote(argument));
    line += " " + quoted;
  }
  return line;
}

}  // namespace envd::launcher
