// Temporary names for new content before it is renamed into place. Watches hide them.
#pragma once

#include <string>
#include <string_view>

namespace envd::fs {

// The name says whether it is to replace something, so that a watch can tell a new file from a changed one.
std::string make_staged_name(bool replaces);
bool is_staged_name(std::string_view name);
bool is_staged_replacement(std::string_view name);

}  // namespace envd::fs
