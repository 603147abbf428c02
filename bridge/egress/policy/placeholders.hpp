// ${e2b.secrets.NAME} and ${e2b.secrets.v2.RANDOM} in the values of a transform. All other text is literal.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace envd::egress {

// `reference` is what follows "${e2b.secrets.": a name in lower case, or "v2." and the random part.
std::string placeholder_for(std::string_view reference);
inline bool is_randomized(std::string_view reference) { return reference.starts_with("v2."); }
bool is_secret_name(std::string_view name);

// Replaces each placeholder with the result of `look_up`. Results are not expanded recursively.
Result<std::string> fill_placeholders(std::string_view text,
                                      const std::function<Result<std::string>(const std::string& reference)>& look_up);
Result<std::vector<std::string>> references_in(std::string_view text);
bool has_randomized_placeholder(std::string_view text);

}  // namespace envd::egress
