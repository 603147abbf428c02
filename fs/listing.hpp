#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "fs/entry.hpp"
#include "fs/tree_walk.hpp"

namespace envd::fs {

// The entries below a directory, one at a time: depth first, in byte order. Links and unreadable directories are listed
// but not entered. Entries removed during the listing are skipped.
class Listing {
 public:
  // Counts first, so that a tree of more than `max_entries` fails here and not halfway through a response.
  static Result<Listing> open(const Caller& caller, std::string_view path, std::size_t depth, std::size_t max_entries);

  // Returns nothing at the end.
  Result<std::optional<Entry>> next();

 private:
  Listing(Caller caller, TreeWalk walk, std::string real_path, std::size_t depth);

  Caller caller_;
  std::shared_ptr<const Accounts> accounts_ = Accounts::current();
  TreeWalk walk_;
  std::string real_path_;
  std::size_t depth_;
};

}  // namespace envd::fs
