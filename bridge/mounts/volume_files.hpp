// Access to a volume's files by path, for the /volumecontent calls. Every method blocks.
//
// Paths are relative to the volume's root. Guests can create symlinks, so one is followed only if it stays inside.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bridge/mounts/folder/folder.hpp"
#include "bridge/mounts/volumes.hpp"
#include "bridge/shared/staged_file.hpp"

namespace envd::mounts {

struct FileInfo {
  std::string path;
  struct stat status;
  std::string target;  // of a link
};

class VolumeFiles {
 public:
  static Result<VolumeFiles> open(const Volume& volume);

  Result<FileInfo> status(std::string_view path);
  // Sorted by path.
  Result<std::vector<FileInfo>> list(std::string_view path, std::size_t depth);
  Result<FileInfo> make_directory(std::string_view path, Attributes attributes, bool with_parents);
  Result<FileInfo> update(std::string_view path, Attributes attributes);
  // Recursive.
  Result<> remove(std::string_view path);
  Result<Entry> open_to_read(std::string_view path);

  // An upload is invisible until `finish_upload`, which also creates missing parent directories.
  static Result<StagedFile> start_upload(const Volume& volume, std::string_view path);
  Result<FileInfo> finish_upload(StagedFile& staged, std::string_view path, Attributes attributes, bool replaces);

 private:
  explicit VolumeFiles(Folder folder) : folder_(std::move(folder)) {}

  Result<Entry> find(const std::string& clean_path, Links links) const;
  Result<Entry> make_parents(const std::string& clean_path, Owner owner);
  Result<> apply(const Entry& entry, Attributes attributes);
  FileInfo describe(std::string path, const Entry& entry) const;

  Folder folder_;
};

// Never follows symlinks.
Result<> remove_tree(Fd directory, const std::string& name);

}  // namespace envd::mounts
