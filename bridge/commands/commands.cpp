#include "bridge/commands/commands.hpp"

#include <cstdlib>

#include "base/fd.hpp"
#include "base/secret.hpp"

namespace envd::bridge {

void print(std::string_view text) { (void)write_all(STDOUT_FILENO, text); }

Result<std::optional<std::vector<std::string>>> parse_command(Flags& flags, Arguments arguments,
                                                              std::string_view usage) {
  TRY_LET(operands, flags.parse(arguments));
  if (flags.wants_help()) {
    print(fmt::format("Usage: envd-bridge {}\n\n{}\nEach flag is also a variable: --api-key-file is {}API_KEY_FILE.\n",
                      usage, flags.help(), environment_prefix));
    return std::nullopt;
  }
  TRY(flags.parse_environment(environment_prefix));
  return std::move(operands);
}

Result<std::string> read_api_key(const std::string& file) {
  if (!file.empty()) return read_secret_file(file);
  if (const char* key = std::getenv(api_key_variable)) return clean_secret(key, api_key_variable);
  return fail(Code::invalid_argument, "no API key: give --api-key-file, or set {}", api_key_variable);
}

}  // namespace envd::bridge
