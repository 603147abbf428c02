#pragma once

#include <string>

#include "base/fd.hpp"

namespace envd {

// An upload that is not yet whole. It has a name of its own until this is destroyed, since NFS has no O_TMPFILE.
// All of it blocks.
class StagedFile {
 public:
  static Result<StagedFile> create(const std::string& directory);
  // Those that a crash has left, once nothing has been written to them for a day.
  static void remove_abandoned(const std::string& directory);
  static bool is_staged(std::string_view name);

  StagedFile(StagedFile&& other) noexcept : path_(std::exchange(other.path_, {})), file_(std::move(other.file_)) {}
  ~StagedFile() { drop_name(); }

  int fd() const { return file_.get(); }
  const std::string& path() const { return path_; }
  void drop_name();

 private:
  StagedFile(std::string path, Fd file) : path_(std::move(path)), file_(std::move(file)) {}

  std::string path_;
  Fd file_;
};

}  // namespace envd
