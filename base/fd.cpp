#include "base/fd.hpp"

#include <dirent.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>

#include "base/secret.hpp"

namespace envd {

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) < 0) return os_error(errno, "create a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<std::array<Fd, 2>> socket_pair(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) < 0) return os_error(errno, "socketpair");
  return std::array{Fd(ends[0]), Fd(ends[1])};
}

Result<Fd> duplicate(int fd) {
  Fd copy(::fcntl(fd, F_DUPFD_CLOEXEC, 3));
  if (!copy) return os_error(errno, "duplicate a descriptor");
  return copy;
}

Result<Fd> open_at(int directory, const std::string& path, int flags, mode_t mode) {
  Fd fd(::openat(directory, path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
  if (!fd) return os_error(errno, "open '{}'", path);
  return fd;
}

Result<> write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = ::write(fd, data.data(), data.size());
    if (written < 0 && errno != EINTR) return os_error(errno, "write");
    if (written > 0) data.remove_prefix(written);
  }
  return {};
}

Result<std::string> read_all(int fd, std::size_t limit) {
  std::string content;
  std::array<char, 4096> piece;
  while (content.size() <= limit) {
    const ssize_t got = ::read(fd, piece.data(), piece.size());
    if (got == 0) return content;
    if (got < 0 && errno != EINTR) return os_error(errno, "read");
    if (got > 0) content.append(piece.data(), got);
  }
  return fail(Code::invalid_argument, "larger than {} bytes", limit);
}

Result<std::string> read_file(const std::string& path, int directory) {
  TRY_LET(file, open_at(directory, path, O_RDONLY));
  auto content = read_all(file.get(), 16 << 20);
  if (!content) return content.error().with_context(path);
  return content;
}

Result<> write_control(const std::string& path, std::string_view data, int directory) {
  TRY_LET(file, open_at(directory, path, O_WRONLY));
  if (auto written = write_all(file.get(), data); !written) return written.error().with_context(path);
  return {};
}

Result<> replace_file(const std::string& path, std::string_view data, mode_t mode) {
  const std::string staged = fmt::format("{}.{}.tmp", path, random_id(8));
  TRY_LET(file, open_at(AT_FDCWD, staged, O_WRONLY | O_CREAT | O_EXCL, 0600));
  Result<> outcome = write_all(file.get(), data);
  if (outcome &&
      (::fchmod(file.get(), mode) < 0 || ::fsync(file.get()) < 0 || ::rename(staged.c_str(), path.c_str()) < 0)) {
    outcome = os_error(errno, "replace");
  }
  if (!outcome) {
    ::unlink(staged.c_str());
    return outcome.error().with_context(path);
  }
  const std::size_t slash = path.rfind('/');
  const std::string parent = slash == std::string::npos ? "." : path.substr(0, slash + 1);
  if (auto directory = open_at(AT_FDCWD, parent, O_RDONLY | O_DIRECTORY)) ::fsync(directory->get());
  return {};
}

Result<> remove_file(const std::string& directory, const std::string& path) {
  if (::unlink(path.c_str()) < 0 && errno != ENOENT) return os_error(errno, "cannot remove '{}'", path);
  if (auto parent = open_at(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY)) ::fsync(parent->get());
  return {};
}

Result<> make_directories(const std::string& path, mode_t mode) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string part = path.substr(0, end);
    // On a frozen filesystem, mkdir waits for the thaw even if the directory exists.
    if (::access(part.c_str(), F_OK) == 0) continue;
    const bool is_last = path.find_first_not_of('/', end) == std::string::npos;
    if (::mkdir(part.c_str(), is_last ? mode : 0755) < 0 && errno != EEXIST)
      return os_error(errno, "create '{}'", part);
  }
  return {};
}

int for_each_name(int directory, const std::function<void(std::string_view, unsigned char)>& visit) {
  alignas(dirent64) std::array<char, 32768> records;
  while (const ssize_t size = ::getdents64(directory, records.data(), records.size())) {
    if (size < 0) return errno;
    for (ssize_t at = 0; at < size;) {
      const auto* record = reinterpret_cast<const dirent64*>(records.data() + at);
      const std::string_view name = record->d_name;
      if (name != "." && name != "..") visit(name, record->d_type);
      at += record->d_reclen;
    }
  }
  return 0;
}

Result<std::vector<std::string>> list_names(const std::string& path, int directory) {
  TRY_LET(opened, open_at(directory, path, O_RDONLY | O_DIRECTORY));
  std::vector<std::string> names;
  const int error =
      for_each_name(opened.get(), [&](std::string_view name, unsigned char) { names.emplace_back(name); });
  if (error != 0) return os_error(error, "list '{}'", path);
  return names;
}

}  // namespace envd
