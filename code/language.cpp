#include "code/language.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::code {
namespace {

// clang-format off
constexpr std::string_view python_driver =
#include "embedded/python.inc"
    ;
constexpr std::string_view node_driver =
#include "embedded/node.inc"
    ;
constexpr std::string_view bash_driver =
#include "embedded/bash.inc"
    ;
// clang-format on

// -u unbuffers C's stdio too, which keeps the output of extensions and children in order.
constexpr const char* python_boot =
    R"((lambda texts: exec(texts[0], {"texts": texts}))(open(4, "rb").read().decode().split("\f")))";
constexpr const char* node_boot = R"(((texts) => eval(texts[0]))(fs.readFileSync(4, "utf8").split("\f")))";
constexpr const char* bash_boot =
    R"(PROMPT_COMMAND=". /proc/self/fd/4" exec bash --norc --noediting -i <&3 3>&2 2>/dev/null)";
constexpr const char* bash_report = "__envd_end__\n";

bool is_shell_name(std::string_view name) {
  const auto is_letter = [](char c) { return c == '_' || (to_lower(c) >= 'a' && to_lower(c) <= 'z'); };
  return is_letter(name[0]) &&
         std::ranges::all_of(name, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

// Every control character is escaped, so a request's commands are one line each.
std::string shell_quoted(std::string_view text) {
  std::string quoted = "$'";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < 0x20 || c == '\x7f' || c == '\'' || c == '\\') {
      quoted += fmt::format("\\{:03o}", static_cast<int>(c));
    } else {
      quoted += c;
    }
  }
  return quoted + '\'';
}

// Converts CRLF only if the first line ends with it: a carriage return elsewhere may be intended.
std::string with_unix_line_ends(std::string_view code) {
  if (!cut(code, '\n').first.ends_with('\r')) return std::string(code);
  std::string converted;
  for (std::string_view line : split(code, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    converted.append(line).push_back('\n');
  }
  return converted;
}

// The code is evaluated at the top level, where `declare` is global, but inside a sourced file, where bash announces
// no jobs. An interrupt drops the rest of its line, so the report has a line to itself.
std::string shell_request(std::string_view code, const process::Environment& env) {
  std::string request = fmt::format("__envd_code={}\n__envd_begin; ", shell_quoted(with_unix_line_ends(code)));
  for (const auto& [name, value] : env) request += fmt::format("{}={} ", name, shell_quoted(value));
  return request +
         R"(\. /proc/self/fd/63 63<<<'builtin eval -- "$__envd_code" </dev/null >&61 2>&62 61>&- 62>&- 63<&-')"
         "; __envd_ran\n" +
         bash_report;
}

}  // namespace

Result<> Language::check(const Cell& cell) const {
  constexpr std::string_view nul("\0", 1);
  if (is_shell() && contains(cell.code, nul))
    return fail(Code::invalid_argument, "{} code cannot hold a NUL byte", name);
  for (const auto& [variable, value] : cell.env) {
    if (variable.empty() || contains(variable, "=") || contains(variable, nul) ||
        (is_shell() && !is_shell_name(variable))) {
      return fail(Code::invalid_argument, "'{}' cannot name an environment variable in {}", printable(variable), name);
    }
    if (contains(value, nul))
      return fail(Code::invalid_argument, "the value of {} holds a NUL byte", printable(variable));
  }
  return {};
}

std::string Language::request(const Cell& cell, int count) const {
  const std::string_view code = strip_bom(cell.code);
  if (is_shell()) return shell_request(code, cell.env);
  std::string header = fmt::format("{} {}", count, code.size());
  std::string body(code);
  for (const auto& [variable, value] : cell.env) {
    header += fmt::format(" {}", variable.size() + 1 + value.size());
    body += fmt::format("{}={}", variable, value);
  }
  return header + '\n' + body;
}

Result<Language> find_language(std::string_view name) {
  using enum Language::Kind;
  const std::string wanted = to_lower(trim(name));
  if (wanted.empty() || wanted == "python" || wanted == "python3" || wanted == "py") {
    return Language{"python", {"python3", "-u", "-c", python_boot}, python_driver};
  }
  if (wanted == "javascript" || wanted == "js" || wanted == "node") {
    return Language{"javascript", {"node", "-e", node_boot}, node_driver, "\n", 200ms};
  }
  if (wanted == "typescript" || wanted == "ts") {
    return Language{"typescript", {"node", "-e", node_boot, "typescript"}, node_driver, "\n", 200ms};
  }
  if (wanted == "bash" || wanted == "sh") {
    return Language{"bash", {"bash", "-c", bash_boot}, bash_driver, bash_report, 0ms, shell};
  }
  if (wanted.size() > 64 || wanted.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-+#") != wanted.npos) {
    return fail(Code::invalid_argument, "'{}' cannot name a language or a Jupyter kernel", excerpt(name));
  }
  return Language{wanted, {"python3", "-u", "-c", python_boot, wanted}, python_driver, "", 0ms, jupyter_kernel};
}

}  // namespace envd::code
