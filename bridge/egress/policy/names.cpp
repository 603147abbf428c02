#include "bridge/egress/policy/names.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"

namespace envd::egress {
namespace {

constexpr std::size_t longest_name = 253;
constexpr std::size_t longest_label = 63;

bool is_made_of(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

bool is_label(std::string_view label) {
  return !label.empty() && label.size() <= longest_label && is_made_of(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
}

bool is_number(std::string_view label) {
  return label.starts_with("0x") ? is_made_of(label.substr(2), "0123456789abcdef") : is_made_of(label, "0123456789");
}

}  // namespace

std::optional<std::string> normalize_name(std::string_view text) {
  std::string name = to_lower(text);
  if (name.ends_with('.')) name.pop_back();
  if (name.empty() || name.size() > longest_name) return std::nullopt;
  const std::vector<std::string_view> labels = split(name, '.');
  if (!std::ranges::all_of(labels, is_label) || is_number(labels.back())) return std::nullopt;
  return name;
}

std::optional<std::string> normalize_host(std::string_view text) {
  if (parse_ipv4(text)) return std::string(text);
  return normalize_name(text);
}

std::string_view without_port(std::string_view authority) {
  const auto [host, port] = cut(authority, ':');
  return is_made_of(port, "0123456789") ? host : authority;
}

std::optional<std::string> normalize_pattern(std::string_view text) {
  text = trim(text);
  if (text == "*") return "*";
  if (!text.starts_with("*.")) return normalize_name(text);
  const std::optional<std::string> suffix = normalize_name(text.substr(2));
  if (!suffix) return std::nullopt;
  return "*." + *suffix;
}

bool matches(std::string_view pattern, std::string_view host) {
  if (!pattern.starts_with('*')) return pattern == host;
  return !host.empty() && host.ends_with(pattern.substr(1)) && !parse_ipv4(host);
}

std::string wider(std::string_view pattern) {
  if (pattern == "*") return "";
  const std::size_t dot = pattern.find('.', pattern.starts_with('*') ? 2 : 0);
  return dot == std::string_view::npos ? "*" : std::string("*").append(pattern.substr(dot));
}

bool Destinations::add(std::string_view entry) {
  const std::optional<Range> range = Range::parse(entry);
  const std::optional<std::string> pattern = normalize_pattern(entry);
  if (range) ranges.add(*range);
  if (pattern) patterns.insert(*pattern);
  return range || pattern;
}

bool Destinations::has_name(std::string_view name) const {
  for (std::string pattern(name); !pattern.empty(); pattern = wider(pattern)) {
    if (patterns.contains(pattern)) return true;
  }
  return false;
}

std::optional<HostAndPort> HostAndPort::parse(std::string_view text) {
  const auto [before, after] = cut(trim(text), ':');
  std::optional<std::string> host = normalize_host(before);
  const std::uint16_t port = parse_integer<std::uint16_t>(after).value_or(0);
  if (!host || port == 0) return std::nullopt;
  return HostAndPort{std::move(*host), port};
}

}  // namespace envd::egress
