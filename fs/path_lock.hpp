#pragma once

#include <string>

namespace envd::fs {

// Serializes this process's changes to one file, so that no upload lands between an edit's read and its write.
class PathLock {
 public:
  explicit PathLock(std::string real_path);
  PathLock(const PathLock&) = delete;
  PathLock& operator=(const PathLock&) = delete;
  ~PathLock();

 private:
  std::string path_;
};

}  // namespace envd::fs
