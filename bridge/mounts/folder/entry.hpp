// Finding files below a directory without ever leaving it. All of this folder blocks.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>

#include "base/fd.hpp"

namespace envd::mounts {

// A file of any type, held with O_PATH. Holding it opens no device and waits for no FIFO.
struct Entry {
  static Result<Entry> of(Fd fd);

  Result<> refresh();
  bool is_directory() const { return S_ISDIR(status.st_mode); }
  // For the calls that take no such descriptor. It leads to this very file, even if that is a link.
  std::string proc_path() const { return fmt::format("/proc/self/fd/{}", fd.get()); }

  Fd fd;
  struct stat status{};
};

inline constexpr std::size_t longest_path = 16 << 10;

enum class Links {
  refuse,        // on the way; one at the end is itself the entry
  on_the_way,    // the same, but those on the way are followed if they stay below
  follow_below,  // and so is one at the end
};

// The kernel resolves the whole path at once, so no rename can come between a check and its use. Another filesystem
// that is mounted below is not entered.
Result<Entry> open_below(int directory, const std::string& path, Links links = Links::refuse);

// One name: not empty, "." or "..", and with no slash or NUL.
Result<> check_name(std::string_view name);

Result<> sync_directory(const Entry& directory);

struct Listed {
  std::string_view name;
  ino_t inode;
  unsigned char type;  // a d_type
  off_t next;          // where to go on from, also in another process
};
// With "." and "..". It stops when `visit` gives false.
Result<> list(const Entry& directory, off_t from, const std::function<bool(const Listed&)>& visit);

enum class Walk { go_on, skip, stop };
using Visitor = std::function<Walk(const Entry& directory, const std::string& directory_path, const Listed& listed)>;
// With few descriptors and bounded memory. Paths are relative, and the top's is ".". An error means that
// something was left out.
Result<> walk(const Entry& top, const Visitor& visit);

}  // namespace envd::mounts
