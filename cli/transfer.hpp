// Streams file content between this machine and the guest, in constant memory.
#pragma once

#include <functional>
#include <string>

#include "base/task_group.hpp"
#include "cli/remote.hpp"
#include "fs/archive.hpp"

namespace envd::cli {

// Counts bytes, and shows them on stderr if that is a terminal.
class Progress {
 public:
  // `expected` is 0 if it is not known.
  Progress(bool is_wanted, std::int64_t expected);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void add(std::size_t bytes) { done_ += static_cast<std::int64_t>(bytes); }
  std::int64_t done() const { return done_; }
  // Leaves a line such as "Pushed 3 files, 1.5 MiB in 0.2s".
  void finish(std::string_view verb, fs::ArchiveTotals totals);

 private:
  Task<> redraw();
  void erase();

  bool is_shown_;
  bool is_drawn_ = false;
  std::int64_t expected_;
  std::int64_t done_ = 0;
  TimePoint began_ = Clock::now();
  TaskGroup drawing_;
};

// Gives the next piece of a body; an empty one at its end.
using BodySource = std::function<Task<Result<std::string>>()>;

// If the source fails, the request is aborted, so that the agent never takes a truncated body for complete.
Task<Result<>> upload(Remote& remote, http::RequestHead head, BodySource source, Progress& progress);

// These two take local paths as fs::pack and fs::unpack do, and are as strict.
Task<Result<fs::ArchiveTotals>> upload_archive(Remote& remote, http::RequestHead head, std::string path,
                                               fs::PackOptions options, Progress& progress);
Task<Result<fs::ArchiveTotals>> download_archive(Remote& remote, http::RequestHead head, std::string directory,
                                                 fs::UnpackOptions options, Progress& progress);

Task<Result<>> print_remote_file(Remote& remote, std::string path);

}  // namespace envd::cli
