// Client-defined file metadata, stored as extended attributes under "user.e2b.".
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::fs {

using Metadata = std::map<std::string, std::string>;

// Does no I/O.
Result<> validate_metadata(const Metadata& metadata);

// A quick check by path, to avoid opening most files. The path may race, so the result is only a hint.
bool may_have_metadata(int directory, const std::string& name, const std::string& real_path);
// Skips attributes that are not UTF-8, or that would take the total past 64 KiB.
Metadata read_metadata(int fd);
// Replaces the whole set. A filesystem without attributes is no error.
Result<> write_metadata(int fd, const Metadata& metadata, std::string_view path);

// Copies extended attributes, including ACLs, except those tied to the content: file capabilities, IMA and EVM.
enum class WithMetadata { no, yes };
Result<> copy_attributes(int from, int to, WithMetadata with_metadata, std::string_view path);

}  // namespace envd::fs
