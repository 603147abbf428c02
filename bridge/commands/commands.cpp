#include "bridge/commands/commands.hpp"

#include <cstdlib>

#include "base/fd.hpp"
#include "base/secret.hpp"

namespace envd::bridge {

void print(std::string_view text) { (void)write_all(STDOUT_FILENO, text); }

Result<std::optional<std::vector<std::string>>> parse_command(Flags& flags, Arguments arguments, std::string_view usage,
                                                              Flags::Operands where) {
  TRY_LET(operands, flags.parse(arguments, where));
  if (flags.wants_help()) {
    print(fmt::format("Usage: envd-bridge {}\n\n{}\nEach flag is also a variable: --SOME-FLAG is {}SOME_FLAG.\n", usage,
                      flags.help(), environment_prefix));
    return std::nullopt;
  }
  TRY(flags.parse_environment(environment_prefix));
  return std::move(operands);
}

Result<Keys> read_keys(const std::string& file) {
  if (!file.empty()) {
    TRY_LET(text, read_file(file));
    Result<Keys> keys = Keys::parse_any_release(text);
    return keys ? keys : keys.error().with_context(fmt::format("the key file '{}'", file));
  }
  const char* variable = std::getenv(api_key_variable);
  if (!variable) return fail(Code::invalid_argument, "no API key: give --api-key-file, or set {}", api_key_variable);
  TRY_LET(key, clean_secret(variable, api_key_variable));
  return Keys::of_operator(key);
}

}  // namespace envd::bridge
