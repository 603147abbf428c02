// Clients' own labels on a file, kept as extended attributes under "user.e2b.".
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::fs {

using Metadata = std::map<std::string, std::string>;

// Does no I/O.
Result<> validate_metadata(const Metadata& metadata);

// A quick look by name, to spare most files an open. Nothing but yes or no may be taken from it.
bool may_have_metadata(int directory, const std::string& name, const std::string& real_path);
// Passes over what is not UTF-8, and what would make it more than 64 KiB.
Metadata read_metadata(int fd);
// Replaces the whole set. A filesystem without attributes is no error.
Result<> write_metadata(int fd, const Metadata& metadata, std::string_view path);

// Gives `to` the attributes of `from`, access control lists among them, but none that vouch for the content.
enum class WithMetadata { no, yes };
Result<> copy_attributes(int from, int to, WithMetadata with_metadata, std::string_view path);

}  // namespace envd::fs
