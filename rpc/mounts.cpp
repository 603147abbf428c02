#include "rpc/mounts.hpp"

#include <linux/fuse.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd {
namespace {

// Enough for most frames in one read, and little to move when it takes in the start of the next.
constexpr std::size_t read_ahead = 8 << 10;

}  // namespace

Result<> check_mount_path(std::string_view path) {
  const auto refuse = [&](std::string_view problem) {
    return fail(Code::invalid_argument, "the mount path '{}' {}", excerpt(path), problem);
  };
  if (!path.starts_with('/')) return refuse("is not absolute");
  if (path.size() >= PATH_MAX || path.find('\0') != std::string_view::npos) return refuse("is too long, or has a NUL");
  const std::vector<std::string_view> names = split(path.substr(1), '/');
  if (path == "/" || names[0] == "proc" || names[0] == "sys" || names[0] == "dev" || path == "/run") {
    return refuse("would hide what the guest needs");
  }
  for (const std::string_view name : names) {
    if (name.empty() || name == "." || name == "..") return refuse("has '.', '..' or an empty name in it");
  }
  return {};
}

std::string own_request(std::uint32_t opcode, std::uint64_t node, std::string_view body, uid_t uid, gid_t gid) {
  const fuse_in_header header{static_cast<std::uint32_t>(sizeof header + body.size()), opcode, 1, node, uid, gid};
  return std::string(bytes_of(header)).append(body);
}

Result<std::optional<std::string_view>> MountFrames::next(int socket) {
  if (buffer_.size() == 0) buffer_ = Buffer(largest_mount_frame);
  char* const start = buffer_.space().data();
  filled_ -= taken_;
  std::memmove(start, start + std::exchange(taken_, 0), filled_);
  while (true) {
    const std::size_t length = filled_ < header_size_ ? header_size_ : struct_at<std::uint32_t>({start, filled_});
    if (length < header_size_ || length > largest_mount_frame) {
      return fail(Code::invalid_argument, "a frame claims to have {} bytes", length);
    }
    if (filled_ >= length) return std::optional(buffer_.first(taken_ = length));
    const ssize_t count = ::recv(socket, start + filled_, std::max(length, read_ahead) - filled_, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return std::optional<std::string_view>();
    if (count < 0) return os_error(errno, "read the mount's stream");
    if (count == 0) return fail(Code::unavailable, "the mount's stream has ended");
    filled_ += count;
  }
}

void MountFrames::put_back(std::string_view bytes) {
  if (!bytes.empty()) buffer_ = Buffer(largest_mount_frame);
  filled_ = bytes.copy(buffer_.space().data(), buffer_.size());
}

void MountFrames::shrink() {
  if (filled_ == taken_) *this = MountFrames(header_size_);
}

}  // namespace envd
