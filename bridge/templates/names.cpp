#include "bridge/templates/names.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/templates/record.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t longest_name = 128;

bool is_word(std::string_view text, std::string_view punctuation) {
  return !text.empty() && text.size() <= longest_name && std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || contains(punctuation, {&c, 1});
  });
}

}  // namespace

Reference Reference::parse(std::string_view text) {
  const auto [name, tag] = cut(text, ':');
  const bool has_tag = contains(text, ":");
  return {to_lower(trim(name)), to_lower(has_tag ? trim(tag) : default_tag), has_tag};
}

Result<> check_template_name(std::string_view name) {
  if (name == "tags" || name == "aliases")
    return fail(Code::invalid_argument, "the name '{}' is that of a route", name);
  const auto parts = split(name, '/');
  if (parts.size() <= 2 && std::ranges::all_of(parts, [](std::string_view part) { return is_word(part, "-_"); })) {
    return {};
  }
  return fail(Code::invalid_argument,
              "a template's name has 1 to {} letters, digits, hyphens and underscores, not '{}'", longest_name,
              excerpt(name));
}

Result<std::string> clean_tag(std::string_view text) {
  std::string tag = to_lower(trim(text));
  if (is_word(tag, "-_.")) return tag;
  return fail(Code::invalid_argument, "a tag has 1 to {} letters, digits, dots, hyphens and underscores, not '{}'",
              longest_name, excerpt(text));
}

}  // namespace envd::bridge
