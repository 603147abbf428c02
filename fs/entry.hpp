#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/accounts.hpp"
#include "base/fields.hpp"
#include "base/time.hpp"
#include "fs/caller.hpp"
#include "fs/metadata.hpp"
#include "fs/place.hpp"

namespace envd::fs {

enum class Kind { other, file, directory };

// For a link, `kind`, `mode` and `metadata` are its target's. A link that may not be followed appears dangling.
struct Entry {
  std::string path;  // as it was asked for
  Kind kind = Kind::other;
  std::int64_t size = 0;
  std::uint32_t mode = 0;  // the low nine bits
  std::string permissions;
  std::string owner;
  std::string group;
  Timestamp modified;
  std::optional<std::string> link_target;  // fully resolved; failing that, the link's own path
  Metadata metadata;

  std::size_t footprint() const;
  void describe(Fields& f) {
    f.bytes(1, "path", path).number(2, "kind", kind).add(3, "size", size).add(4, "mode", mode);
    f.add(5, "permissions", permissions).bytes(6, "owner", owner).bytes(7, "group", group).add(8, "modified", modified);
    f.bytes(9, "link_target", link_target).add(10, "metadata", metadata);
  }
};

Result<Entry> stat_entry(const Caller& caller, std::string_view path);

// The same for a place that is already resolved.
Result<Entry> describe(const Caller& caller, const Accounts& accounts, const Place& place,
                       const std::string& real_path);

// In the notation of Go's FileMode, which clients expect: "drwxr-xr-x", "Lrwxrwxrwx", "Dcrw-rw-rw-".
std::string permission_text(mode_t mode);

}  // namespace envd::fs
