// Paths as text. Nothing here touches the disk.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace envd::fs {

// Makes a client's path absolute. Empty means `workdir`, or else `home`. "~" and relative paths start at `home` and
// are cleaned; an absolute path stays as it was given.
Result<std::string> expand_path(std::string_view path, std::string_view home, std::string_view workdir = {});

// Splits a path, dropping empty components and ".".
std::vector<std::string_view> components(std::string_view path);
// Applies "." and ".." to an absolute path, as if it held no links.
std::string clean_path(std::string_view path);
std::string join_path(std::string_view directory, std::string_view name);
// The last component; "/" for the root.
std::string_view base_name(std::string_view path);
// All but the last component of a clean relative path; it may be empty.
std::string_view parent_of(std::string_view relative);
// Whether `path` is `tree` or lies below it. Both are clean.
bool is_within(std::string_view path, std::string_view tree);

}  // namespace envd::fs
