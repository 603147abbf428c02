#pragma once

#include <string>
#include <string_view>

#include "base/handover.hpp"

namespace envd::fs {

// New content that nobody sees until it is whole. Destroyed before it has been put in place, it leaves nothing.
//
// It has no name at all where the filesystem has O_TMPFILE, so that not even a killed agent leaves one behind.
// Each `path` is for errors.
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

  // Gives it that name in one step, or gives false where that cannot be done. Without `replace`, a name that is taken
  // is EEXIST.
  Result<bool> rename_to(int directory, const std::string& name, bool replace, std::string_view path);
  // The other way: copies it over the content of an open file. Space is reserved first, so a full disk changes nothing.
  Result<> copy_over(int target, std::string_view path) const;

 private:
  StagedFile() = default;
  // These give an errno.
  int link_to(int directory, const std::string& name) const;
  int move_to(int directory, const std::string& name, bool replace);

  Fd file_;
  Fd directory_;  // open for as long as the file has a name of ours in it
  std::string name_;
};

}  // namespace envd::fs
