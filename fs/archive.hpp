// Whole trees as one tar stream, for the agent and for the CLI's push and pull (with Caller::self()).
//
// Both calls block, on a blocking descriptor that they do not close. To run one concurrently with the loop, give it one
// end of a pipe on Lane::own_thread; to cancel it, close the other end, which makes it fail.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fs/caller.hpp"
#include "fs/input.hpp"

namespace envd::fs {

struct ArchiveTotals {
  std::int64_t files = 0;  // everything but directories
  std::int64_t bytes = 0;  // the sizes of regular files
};

struct PackOptions {
  // Globs, as for tar --exclude: each is tried on every suffix of an entry's path, or, if it starts with "/" or "./",
  // on the whole path alone. A directory is left out with all that is in it.
  std::vector<std::string> exclude;
  bool gzip = false;
  // If `path` is a file, what to call its entry; by default its own name. For a directory, any name adds an entry
  // "./", which carries the directory's own mode.
  std::string file_name;
};

// Writes, as pax, the one file at `path` or the contents of the directory there. `path` itself may be a link; those
// below it are kept as links. Devices, FIFOs and sockets are left out. After a failure the archive has no end marker,
// so that unpack refuses it.
Result<ArchiveTotals> pack(const Caller& caller, std::string_view path, int output, const PackOptions& options = {});

struct UnpackOptions {
  // If set, the archive must be of one regular file, which gets this name whatever its entry says.
  std::string file_name;
};

// Reads tar or tar.gz, to the end of the input, into the directory at `path`, which is created if missing. Each file is
// written atomically; those before a failure stay. The archive is not trusted: no link below `path` is ever followed,
// and an entry that is absolute, holds ".." or lies behind a link is `invalid_argument`.
Result<ArchiveTotals> unpack(const Caller& caller, std::string_view path, Input& input,
                             const UnpackOptions& options = {});
Result<ArchiveTotals> unpack(const Caller& caller, std::string_view path, int input, const UnpackOptions& options = {});

}  // namespace envd::fs
