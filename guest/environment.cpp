#include "guest/environment.hpp"

#include "base/base64.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "guest/files.hpp"

namespace envd::guest {
namespace {

constexpr const char* environment_file = "/etc/envd/environment";

}  // namespace

std::map<std::string, std::string> parse_environment_file(std::string_view text) {
  std::map<std::string, std::string> variables;
  int number = 0;
  for (const std::string_view raw : split(strip_bom(text), '\n')) {
    ++number;
    const std::string_view line = trim(raw);
    if (line.empty() || line.starts_with('#')) continue;
    const auto [name, value] = cut(line, '=');
    if (!contains(line, "=") || words(name).size() != 1 || line.find('\0') != std::string_view::npos) {
      log::warn("skipping a line that is not NAME=VALUE", {{"file", environment_file}, {"line", number}});
      continue;
    }
    const auto [plain_name, encoding] = cut(trim(name), ':');
    if (const auto decoded = encoding == "base64" ? from_base64(trim(value)) : std::nullopt) {
      variables[std::string(plain_name)] = cut(*decoded, '\0').first;
    } else {
      variables[std::string(trim(name))] = trim(value);
    }
  }
  return variables;
}

std::map<std::string, std::string> image_environment() {
  const auto text = read_if_present(environment_file);
  if (text) return parse_environment_file(*text);
  log::warn("cannot read the image's variables", {{"error", text.error().message}});
  return {};
}

}  // namespace envd::guest
