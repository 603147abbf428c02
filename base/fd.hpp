// Descriptors, and blocking reads and writes on them. Passing an Fd transfers ownership; an int is borrowed.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.hpp"

namespace envd {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);  // `other` closes the old one
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) ::close(fd_);
  }

  explicit operator bool() const noexcept { return fd_ >= 0; }
  int get() const noexcept { return fd_; }
  [[nodiscard]] int release() noexcept { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

// Every descriptor made here is close-on-exec.
Result<Pipe> make_pipe();
// Two connected Unix sockets, of SOCK_STREAM or SOCK_SEQPACKET.
Result<std::array<Fd, 2>> socket_pair(int type);
Result<Fd> duplicate(int fd);
Result<Fd> open_at(int directory, const std::string& path, int flags, mode_t mode = 0);

Result<> write_all(int fd, std::string_view data);
// Reads to end-of-file; more than `limit` bytes is an error.
Result<std::string> read_all(int fd, std::size_t limit);

// For small files: configuration, /proc and cgroup controls.
Result<std::string> read_file(const std::string& path, int directory = AT_FDCWD);
// The file must exist.
Result<> write_control(const std::string& path, std::string_view data, int directory = AT_FDCWD);
// Replaces the file atomically and durably: a crash leaves either the old content or the new.
Result<> replace_file(const std::string& path, std::string_view data, mode_t mode);
// Unlinks `path`, if it exists, and fsyncs its parent, `directory`.
Result<> remove_file(const std::string& directory, const std::string& path);
// Succeeds if it exists. Parents that are missing are made too, with mode 0755.
Result<> make_directories(const std::string& path, mode_t mode = 0755);
inline Result<> make_private_directory(const std::string& path) { return make_directories(path, 0700); }
// Returns an errno. Like list_names, it skips "." and "..", and does not sort. `type` is a d_type.
int for_each_name(int directory, const std::function<void(std::string_view name, unsigned char type)>& visit);
Result<std::vector<std::string>> list_names(const std::string& path, int directory = AT_FDCWD);

}  // namespace envd
