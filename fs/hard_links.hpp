#pragma once

#include <map>
#include <string>

#include "base/budget.hpp"
#include "fs/kernel.hpp"

namespace envd::fs {

// The files of a tree that have several names, so that a copy of it can link them again.
class HardLinks {
 public:
  // Returns the first name seen for this inode, or null if this is the first, and records `name`. Once the memory
  // budget is spent no more are recorded, and each name of a further file gets its own copy.
  const std::string* first_name(const struct stat& status, const std::string& name) {
    constexpr std::size_t node_size = 96;
    if (status.st_nlink < 2) return nullptr;
    if (const auto known = names_.find(id_of(status)); known != names_.end()) return &known->second;
    if (charge_.add(node_size + heap_size(name), "hard links")) names_.emplace(id_of(status), name);
    return nullptr;
  }

 private:
  std::map<FileId, std::string> names_;
  Charge charge_;
};

}  // namespace envd::fs
