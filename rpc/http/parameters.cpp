#include "rpc/http/parameters.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/http/url.hpp"

namespace envd::http {
namespace {

// Takes a value, and the ";" after it, from the front of `rest`.
std::string take_value(std::string_view& rest) {
  rest = trim(rest);
  std::string value;
  if (rest.starts_with('"')) {
    std::size_t at = 1;
    for (; at < rest.size() && rest[at] != '"'; ++at) {
      // Any other backslash is literal: some clients send Windows paths unescaped.
      if (rest.substr(at, 2) == "\\\"" || rest.substr(at, 2) == "\\\\") ++at;
      value += rest[at];
    }
    rest.remove_prefix(at);
  } else {
    value = trim(cut(rest, ';').first);
  }
  rest = cut(rest, ';').second;
  return value;
}

std::optional<std::string> find_plain(std::string_view header, std::string_view name) {
  for (std::string_view rest = cut(header, ';').second; !rest.empty();) {
    const std::size_t end = rest.find_first_of("=;");
    if (end == std::string_view::npos) break;
    const std::string_view key = trim(rest.substr(0, end));
    const bool has_value = rest[end] == '=';
    rest.remove_prefix(end + 1);
    if (!has_value) continue;
    std::string value = take_value(rest);
    if (equals_ignoring_case(key, name)) return value;
  }
  return std::nullopt;
}

// RFC 8187: charset'language'value
std::optional<std::string> find_extended(std::string_view header, std::string_view name) {
  const auto encoded = find_plain(header, std::string(name) + '*');
  if (!encoded || std::count(encoded->begin(), encoded->end(), '\'') < 2) return std::nullopt;
  auto decoded = percent_decode(cut(cut(*encoded, '\'').second, '\'').second);
  return decoded ? std::optional(std::move(*decoded)) : std::nullopt;
}

}  // namespace

std::optional<std::string> header_parameter(std::string_view header, std::string_view name) {
  auto extended = find_extended(header, name);
  return extended ? extended : find_plain(header, name);
}

std::optional<std::string> form_file_name(std::string_view content_disposition) {
  if (auto extended = find_extended(content_disposition, "filename")) return extended;
  auto name = find_plain(content_disposition, "filename");
  for (std::size_t at = 0; name && (at = name->find('%', at)) != std::string::npos; ++at) {
    const std::string escape = name->substr(at, 3);
    if (escape == "%22" || escape == "%0D" || escape == "%0A") name->replace(at, 3, *percent_decode(escape));
  }
  return name;
}

std::string inline_disposition(std::string_view file_name) {
  const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
  if (!std::all_of(file_name.begin(), file_name.end(), is_printable)) {
    return "inline; filename*=utf-8''" + percent_encode(to_valid_utf8(file_name));
  }
  if (!file_name.empty() && percent_encode(file_name) == file_name)
    return fmt::format("inline; filename={}", file_name);
  std::string quoted;
  for (const char c : file_name) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return fmt::format("inline; filename=\"{}\"", quoted);
}

}  // namespace envd::http
