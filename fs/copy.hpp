// Moves bytes between blocking descriptors, inside the kernel where it can.
//
// splice holds a pipe's lock for as long as the file takes. A pipe that the loop shares is therefore never spliced into
// a file directly, but by way of a private one: a hung mount must not block the loop on that lock.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "fs/input.hpp"

namespace envd::fs {

// A pipe with room for 1 MiB, or for as much as is allowed.
Result<Pipe> make_wide_pipe();

// Writes the rest of the input at the file's position. Here and below, `path` is for errors.
Result<> copy_input(Input& input, int file, std::string_view path);
// Writes that range of one file at the position of another.
Result<> copy_range(int from, std::int64_t offset, std::int64_t size, int to, std::string_view path);
// Copies the range to the same offset in `to`.
Result<> copy_part(int from, int to, std::int64_t begin, std::int64_t end, std::string_view path);
// A remote filesystem may report a failed write only when a descriptor is closed. This closes a duplicate to get that
// error.
Result<> flush_errors(int file, std::string_view path);

struct Extent {
  std::int64_t begin;
  std::int64_t end;
};
// The ranges of a file that hold data. Holes count as data past a limit on extents, or if SEEK_HOLE is unsupported.
std::vector<Extent> data_extents(int file, const struct stat& status);

}  // namespace envd::fs
