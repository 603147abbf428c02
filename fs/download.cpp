#include "fs/download.hpp"

#include <poll.h>

#include <algorithm>
#include <array>

#include "fs/kernel.hpp"
#include "fs/output.hpp"
#include "fs/resolve.hpp"

namespace envd::fs {
namespace {

// Returns whether it reached end-of-file. st_size is used only as a hint.
Result<bool> read_head(Download& file, std::size_t limit) {
  std::size_t filled = 0;
  ssize_t got = 1;
  while (got > 0 && filled < limit) {
    const std::size_t guess = std::max<std::size_t>(file.status.st_size + 1, filled + 4096);
    file.head.resize(std::min(guess, limit));
    got = ::read(file.fd->get(), file.head.data() + filled, file.head.size() - filled);
    if (got < 0 && errno != EAGAIN) return path_error(errno, "read", file.path);
    if (got > 0) filled += got;
  }
  file.head.resize(filled);
  return got == 0;
}

}  // namespace

Result<Download> Download::open(const Caller& caller, std::string_view path, std::size_t head_size) {
  TRY_LET(full, caller.expand(path));
  TRY_LET(place, resolve(caller, full));
  TRY_LET(opened, place.open(O_RDONLY));
  TRY_LET(found, opened.status(full));
  if (S_ISDIR(found.st_mode)) return path_error(EISDIR, "read", full);

  Download file{.path = std::move(full), .fd = std::move(opened).share(), .status = found};
  if (!S_ISREG(found.st_mode)) return file;
  TRY_LET(is_whole, read_head(file, head_size));
  const auto head_end = static_cast<std::int64_t>(file.head.size());
  if (is_whole) {
    file.size = head_end;
    file.fd.reset();
    return file;
  }
  const bool size_is_real = !is_pseudo(filesystem_of(file.fd->get()));
  if (size_is_real && found.st_size >= head_end) file.size = found.st_size;
  return file;
}

Result<> Download::stream_to(int pipe, bool gzip) const {
  Output output(pipe, gzip);
  TRY(output.write(head));
  std::array<char, 65536> piece;
  while (fd) {
    // Poll first: on a FIFO that has not had a writer yet, read returns end-of-file but poll waits.
    std::array<pollfd, 2> wanted{{{fd->get(), POLLIN}, {pipe, 0}}};
    if (::poll(wanted.data(), wanted.size(), -1) < 0) return path_error(errno, "wait for", path);
    if (wanted[1].revents != 0) return fail(Code::canceled, "the download was cancelled");
    const ssize_t got = ::read(fd->get(), piece.data(), piece.size());
    if (got == 0) break;
    if (got < 0 && errno != EAGAIN) return path_error(errno, "read", path);
    if (got > 0) TRY(output.write(std::string_view(piece.data(), got)));
  }
  return output.finish();
}

}  // namespace envd::fs
