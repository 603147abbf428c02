// Calls that change names. Missing parents are created, 0755, for the caller.
#pragma once

#include <string_view>

#include "fs/entry.hpp"

namespace envd::fs {

// `already_exists` if a directory is there, `invalid_argument` if anything else is.
Result<Entry> make_directory(const Caller& caller, std::string_view path);
// Renames, or between filesystems copies and removes. It replaces a file but not a directory.
Result<Entry> move(const Caller& caller, std::string_view source, std::string_view destination);
// Takes a directory with all that is in it, and a link without its target. What is missing already is no error.
Result<> remove(const Caller& caller, std::string_view path);

}  // namespace envd::fs
