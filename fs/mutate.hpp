// Creating, moving and removing paths. Missing parents are created with mode 0755, owned by the caller.
#pragma once

#include <string_view>

#include "fs/entry.hpp"

namespace envd::fs {

// `already_exists` if a directory is there, `invalid_argument` if anything else is.
Result<Entry> make_directory(const Caller& caller, std::string_view path);
// Renames, or between filesystems copies and removes. It replaces a file but not a directory.
Result<Entry> move(const Caller& caller, std::string_view source, std::string_view destination);
// Removes a directory recursively, and a link but not its target. A missing path is not an error.
Result<> remove(const Caller& caller, std::string_view path);

}  // namespace envd::fs
