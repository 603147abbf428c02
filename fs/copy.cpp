#include "fs/copy.hpp"

#include <algorithm>
#include <array>

#include "fs/kernel.hpp"

namespace envd::fs {
namespace {

constexpr std::int64_t pipe_size = 1 << 20;
constexpr std::size_t max_extents = 65536;

Error shrank(std::string_view path) { return fail(Code::aborted, "'{}' shrank while it was read", path); }

Result<> write_to(int file, std::string_view data, std::string_view path) {
  const auto written = write_all(file, data);
  return written ? written : path_error(written.error().os_error, "write", path);
}

// Writes the `size` bytes in a private pipe to `to`.
Result<> empty_pipe(int pipe, ssize_t size, int to, std::string_view path) {
  while (size > 0) {
    ssize_t moved = ::splice(pipe, nullptr, to, nullptr, size, 0);
    if (moved < 0 && errno == EINVAL) {  // this filesystem cannot splice
      std::array<char, 65536> piece;
      moved = ::read(pipe, piece.data(), piece.size());
      if (moved > 0) TRY(write_to(to, std::string_view(piece.data(), moved), path));
    }
    if (moved <= 0) return path_error(moved < 0 ? errno : EIO, "write", path);
    size -= moved;
  }
  return {};
}

Result<> copy_through_memory(int from, std::int64_t offset, std::int64_t size, int to, std::string_view path) {
  std::array<char, 65536> piece;
  for (const std::int64_t end = offset + size; offset < end;) {
    const ssize_t got = ::pread(from, piece.data(), std::min<std::int64_t>(piece.size(), end - offset), offset);
    if (got <= 0) return got < 0 ? path_error(errno, "read", path) : shrank(path);
    TRY(write_to(to, std::string_view(piece.data(), got), path));
    offset += got;
  }
  return {};
}

}  // namespace

Result<Pipe> make_wide_pipe() {
  TRY_LET(pipe, make_pipe());
  ::fcntl(pipe.write.get(), F_SETPIPE_SZ, static_cast<int>(pipe_size));
  return std::move(pipe);
}

Result<> copy_input(Input& input, int file, std::string_view path) {
  if (input.pipe() >= 0) {
    TRY_LET(own, make_wide_pipe());
    ssize_t size = 0;
    while ((size = ::splice(input.pipe(), nullptr, own.write.get(), nullptr, pipe_size, 0)) > 0) {
      TRY(empty_pipe(own.read.get(), size, file, path));
    }
  }
  while (true) {
    TRY_LET(piece, input.next());
    if (piece.empty()) return {};
    TRY(write_to(file, piece, path));
  }
}

Result<> copy_range(int from, std::int64_t offset, std::int64_t size, int to, std::string_view path) {
  const std::int64_t end = offset + size;
  loff_t at = offset;
  // If this stops for any reason, the read/write fallback either succeeds or reports the real error.
  while (at < end && ::copy_file_range(from, &at, to, nullptr, end - at, 0) > 0) {
  }
  return copy_through_memory(from, at, end - at, to, path);
}

Result<> copy_part(int from, int to, std::int64_t begin, std::int64_t end, std::string_view path) {
  if (begin >= end) return {};
  if (::lseek(to, begin, SEEK_SET) < 0) return path_error(errno, "write", path);
  return copy_range(from, begin, end - begin, to, path);
}

Result<> flush_errors(int file, std::string_view path) {
  TRY_LET(copy, duplicate(file));
  if (::close(copy.release()) < 0) return path_error(errno, "write", path);
  return {};
}

std::vector<Extent> data_extents(int file, const struct stat& status) {
  const std::int64_t size = status.st_size;
  if (status.st_blocks * 512 >= size) return {{0, size}};
  std::vector<Extent> extents;
  for (std::int64_t at = 0; at < size; at = extents.back().end) {
    const std::int64_t begin = ::lseek(file, at, SEEK_DATA);
    if (begin >= size || (begin < 0 && errno == ENXIO)) break;
    const std::int64_t end = begin < 0 || extents.size() == max_extents ? -1 : ::lseek(file, begin, SEEK_HOLE);
    extents.push_back({std::max(begin, at), end <= begin ? size : std::min(end, size)});
  }
  return extents;
}

}  // namespace envd::fs
