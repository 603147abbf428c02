#pragma once

#include <string>
#include <string_view>

#include "base/handover.hpp"

namespace envd::fs {

// New file content that stays hidden until it is complete. If destroyed before it is put in place, it leaves nothing.
//
// It is unnamed where the filesystem has O_TMPFILE, so that not even a killed agent leaves a file behind. Each `path`
// is for errors.
class StagedFile {
 public:
  // `replaces` says whether there is a file that it is expected to replace.
  static Result<StagedFile> create(int directory, mode_t mode, bool replaces, std::string_view path);
  struct State {
    int file = -1, directory = -1;
    std::string name;
    void describe(Fields& f) { f.add(1, "file", file).add(2, "directory", directory).bytes(3, "name", name); }
  };
  // These two are for the loop thread.
  explicit StagedFile(const State& state)
      : file_(handover::take(state.file)), directory_(handover::take(state.directory)), name_(state.name) {}
  State save() const { return {handover::keep(fd()), handover::keep(directory_.get()), name_}; }

  StagedFile(StagedFile&&) noexcept = default;
  ~StagedFile();

  int fd() const { return file_.get(); }

  // Atomically gives the file that name, or returns false if that is not possible. Without `replace`, an existing name
  // is EEXIST.
  Result<bool> rename_to(int directory, const std::string& name, bool replace, std::string_view path);
  // The fallback: copies the content over an open file. Space is reserved first, so a full disk changes nothing.
  Result<> copy_over(int target, std::string_view path) const;

 private:
  StagedFile() = default;
  // These return an errno.
  int link_to(int directory, const std::string& name) const;
  int move_to(int directory, const std::string& name, bool replace);

  Fd file_;
  Fd directory_;  // open while the file has a temporary name in it
  std::string name_;
};

}  // namespace envd::fs
