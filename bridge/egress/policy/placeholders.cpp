#include "bridge/egress/policy/placeholders.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace envd::egress {
namespace {

constexpr std::string_view prefix = "${e2b.secrets.";
constexpr std::size_t longest_name = 128;

}  // namespace

std::string placeholder_for(std::string_view reference) { return fmt::format("{}{}}}", prefix, reference); }

bool is_secret_name(std::string_view name) {
  return !name.empty() && name.size() <= longest_name &&
         to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
}

Result<std::string> fill_placeholders(std::string_view text,
                                      const std::function<Result<std::string>(const std::string& reference)>& look_up) {
  std::string filled;
  for (std::size_t start = 0; (start = text.find(prefix)) != std::string_view::npos;) {
    const std::size_t end = text.find('}', start);
    if (end == std::string_view::npos) return fail(Code::invalid_argument, "has a placeholder that is not closed");
    const std::string reference = to_lower(text.substr(start + prefix.size(), end - start - prefix.size()));
    if (!is_secret_name(std::string_view(reference).substr(is_randomized(reference) ? 3 : 0))) {
      return fail(Code::invalid_argument, "has a placeholder that is empty, nested or not a secret's name");
    }
    TRY_LET(value, look_up(reference));
    filled.append(text.substr(0, start)).append(value);
    text.remove_prefix(end + 1);
  }
  return filled.append(text);
}

Result<std::vector<std::string>> references_in(std::string_view text) {
  std::vector<std::string> found;
  TRY(fill_placeholders(text, [&](const std::string& reference) { return found.emplace_back(reference); }));
  return found;
}

bool has_randomized_placeholder(std::string_view text) {
  const auto references = references_in(text);
  return references && std::ranges::any_of(*references, is_randomized);
}

}  // namespace envd::egress
