#include "rpc/http/url.hpp"

#include <algorithm>
#include <cctype>
#include <cstdint>

#include "base/text.hpp"

namespace envd::http {

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) || c == '-' || c == '.' || c == '_' || c == '~') {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

Result<std::string> percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      decoded += text[at];
      continue;
    }
    const auto byte = at + 2 < text.size() ? parse_integer<std::uint8_t>(text.substr(at + 1, 2), 16) : std::nullopt;
    if (!byte) return fail(Code::invalid_argument, "the URL has a % without two hex digits after it; write it as %25");
    decoded += static_cast<char>(*byte);
    at += 2;
  }
  return decoded;
}

Result<Query> Query::parse(std::string_view text) {
  constexpr std::size_t max_pairs = 1024;
  std::string spaced(text);
  std::replace(spaced.begin(), spaced.end(), '+', ' ');
  Query query;
  for (std::string_view rest = spaced; !rest.empty(); rest = cut(rest, '&').second) {
    if (rest.starts_with('&')) continue;
    if (query.pairs_.size() == max_pairs) return fail(Code::invalid_argument, "over {} query parameters", max_pairs);
    const auto [raw_name, raw_value] = cut(cut(rest, '&').first, '=');
    TRY_LET(name, percent_decode(raw_name));
    TRY_LET(value, percent_decode(raw_value));
    query.pairs_.emplace_back(std::move(name), std::move(value));
  }
  return query;
}

std::optional<std::string_view> Query::find(std::string_view name) const {
  for (const auto& [key, value] : pairs_) {
    if (key == name) return value;
  }
  return std::nullopt;
}

std::vector<std::string> Query::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [key, value] : pairs_) {
    if (key == name) values.push_back(value);
  }
  return values;
}

Query& Query::add(std::string_view name, std::string_view value) {
  pairs_.emplace_back(name, value);
  return *this;
}

std::string Query::to_string() const {
  std::string text;
  for (const auto& [name, value] : pairs_) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", percent_encode(name), percent_encode(value));
  }
  return text;
}

}  // namespace envd::http
