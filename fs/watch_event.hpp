#pragma once

#include <memory>
#include <string>

#include "fs/entry.hpp"

namespace envd::fs {

struct WatchOptions {
  bool recursive = false;
  bool include_entry = false;
  bool allow_remote = false;
};

enum class Change { create, write, remove, rename, chmod };

struct WatchEvent {
  std::string name;  // relative to the watched directory, which itself is "."
  Change change;
  std::unique_ptr<Entry> entry;
};

}  // namespace envd::fs
