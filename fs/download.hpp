#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "fs/caller.hpp"

namespace envd::fs {

// A file that is open to be sent.
struct Download {
  // Follows links. Reads up to `head_size` bytes of a regular file at once, which covers most files entirely. Never
  // waits for the writer of a FIFO.
  static Result<Download> open(const Caller& caller, std::string_view path, std::size_t head_size);

  // Writes `head` and then the rest, to end-of-file, to a pipe. It stops when the pipe's reader closes it, even while
  // the file has no data ready.
  Result<> stream_to(int pipe, bool gzip) const;

  std::string path;              // absolute, as it was asked for
  std::shared_ptr<const Fd> fd;  // null if `head` is the whole content
  struct stat status{};
  std::string head;
  std::optional<std::int64_t> size;  // unknown for FIFOs, devices and the larger files of /proc and /sys
};

}  // namespace envd::fs
