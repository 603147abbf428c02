#pragma once

#include <string>

#include "base/fd.hpp"

namespace envd {

// A temporary file for an upload in progress. It has a name until this is destroyed, since NFS has no O_TMPFILE. Every
// method blocks.
class StagedFile {
 public:
  static Result<StagedFile> create(const std::string& directory);
  // Removes staged files that a crash left behind, once they have been unmodified for a day.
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
