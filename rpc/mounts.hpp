// How a guest reaches a folder of the host's.
//
// The agent mounts a FUSE filesystem, and the host opens one stream for it. On that stream go the kernel's requests and
// the host's answers, as <linux/fuse.h> defines them, with the few additions below. The host sends first.
//
// A node's id names the same file for every server of the folder, and there are no open file handles. So a server keeps
// nothing that the guest needs, except files that were deleted while in use, and one can take over from another at any
// time.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.hpp"
#include "base/fields.hpp"
#include "base/result.hpp"

namespace envd {

inline constexpr std::string_view mount_protocol = "envd-mount";
inline constexpr std::uint32_t fuse_minor_version = 31;
inline constexpr std::size_t max_mounts = 16;
inline constexpr std::size_t largest_mount_transfer = 1 << 20;
inline constexpr std::size_t largest_mount_frame = largest_mount_transfer + 4096;
// The limit on the content of deleted files that the guest holds while the folder has no server.
inline constexpr std::size_t max_kept_bytes = 16 << 20;

struct MountPoint {
  std::string path;
  std::string key;  // changes with what is mounted there
  bool read_only = false;

  bool operator==(const MountPoint&) const = default;
  void describe(Fields& f) { f.add(1, "path", path).add(2, "key", key).add(3, "readOnly", read_only); }
};

// The body of POST /mounts: the complete set of mounts for the guest.
struct MountSetup {
  std::vector<MountPoint> mounts;
  std::uint32_t timeout_ms = 30'000;  // calls fail after the host is silent this long
  void describe(Fields& f) { f.add(1, "mounts", mounts).add(2, "timeoutMs", timeout_ms); }
};

// The path must be absolute and clean, and neither / nor /run, nor in /proc, /sys or /dev.
Result<> check_mount_path(std::string_view path);

// From the host to the agent, in the form of FUSE's notifications.
enum class MountNotice : std::int32_t {
  ping = 1000,
  refresh,  // anything that the guest has cached may be out of date
  keep,     // carries a request to send to the next server
  goodbye,  // orderly close: unanswered requests were not executed
};

// From the agent to the host, in the form of FUSE's requests. Their `unique` is odd, and the kernel's are even.
inline constexpr std::uint32_t mount_hello = 8192;    // the header's uid and gid are the default user's
inline constexpr std::uint32_t mount_restore = 8193;  // a RestoredPiece, and then its bytes
inline constexpr std::uint32_t mount_confirm = 8194;  // a node's id, then its name in this directory
std::string own_request(std::uint32_t opcode, std::uint64_t node, std::string_view body, uid_t uid = 0, gid_t gid = 0);

// Put in a resent request's pid field: an earlier server may have executed it already.
inline constexpr std::uint32_t maybe_executed_pid = UINT32_MAX;

struct RestoredPiece {
  std::uint64_t offset;
  std::uint64_t mode;
};

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Reads a T at `offset`, zero-filled where `bytes` is too short.
template <class T>
T struct_at(std::string_view bytes, std::size_t offset = 0) {
  T value{};
  if (offset < bytes.size()) bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

// Cuts either direction into frames, which start with their length. It never blocks.
class MountFrames {
 public:
  explicit MountFrames(std::size_t header_size) : header_size_(header_size) {}

  // Returns nothing until a whole frame has arrived. The frame is aligned, and valid until the next call. End-of-file
  // is an error.
  Result<std::optional<std::string_view>> next(int socket);
  // Frees the buffer, unless it holds part of a frame.
  void shrink();
  // unread() returns the partial frame received so far, and put_back() loads it into a new reader.
  std::string_view unread() const { return buffer_.first(filled_).substr(taken_); }
  void put_back(std::string_view bytes);

 private:
  std::size_t header_size_;
  Buffer buffer_{0};
  std::size_t filled_ = 0;
  std::size_t taken_ = 0;
};

}  // namespace envd
