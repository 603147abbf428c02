// The functions of this folder block, and are meant for the pool, unless their header says otherwise.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fs/resolve.hpp"
#include "fs/text_file.hpp"
#include "fs/tree_walk.hpp"
#include "search/file_filter.hpp"
#include "search/ignore_rules.hpp"

namespace envd::search {

struct Scope {
  FileFilter filter;
  bool follows_gitignore = true;
};

// Visits the entries below a directory that a filter selects, depth first and in byte order. It enters no link, and
// leaves out .git, what git would ignore, and pseudo-filesystems such as /proc. The top itself is never left out.
class SourceWalk {
 public:
  // `scope` must outlive it.
  static Result<SourceWalk> open(const fs::Caller& caller, const fs::Resolved& top, const Scope& scope);

  // False at the end.
  Result<bool> next(const fs::Cancelled& cancelled);
  const fs::TreeWalk& current() const { return walk_; }
  // Directories that could not be read.
  std::int64_t unreadable() const { return unreadable_; }

 private:
  SourceWalk(fs::TreeWalk walk, const Scope& scope) : walk_(std::move(walk)), scope_(scope) {}
  Result<> read_rules_above(const fs::Caller& caller, const std::string& real_path);
  Result<> read_rules(const fs::Directory& directory);
  Result<> enter();

  fs::TreeWalk walk_;
  const Scope& scope_;
  IgnoreRules rules_;
  std::vector<std::string> names_;  // from the top of the repository to the current entry
  std::size_t top_depth_ = 0;       // number of names down to the top of the walk
  bool enters_next_ = false;
  bool is_in_kernel_files_ = false;
  std::int64_t unreadable_ = 0;
};

}  // namespace envd::search
