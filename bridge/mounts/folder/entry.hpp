// Resolves paths below a directory without ever escaping it. Everything in mounts/folder/ blocks.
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
  // A path for system calls that reject an O_PATH descriptor. It refers to this exact file, even if that is a symlink.
  std::string proc_path() const { return fmt::format("/proc/self/fd/{}", fd.get()); }

  Fd fd;
  struct stat status{};
};

inline constexpr std::size_t longest_path = 16 << 10;

enum class Links {
  refuse,        // follow no symlink; one in the last component is returned itself
  on_the_way,    // like refuse, but follow those in earlier components if they stay inside
  follow_below,  // also follow one in the last component
};

// Uses openat2 with RESOLVE_BENEATH, so no rename can race between a check and its use. It does not cross mount points.
Result<Entry> open_below(int directory, const std::string& path, Links links = Links::refuse);

// One name: not empty, "." or "..", and with no slash or NUL.
Result<> check_name(std::string_view name);

Result<> sync_directory(const Entry& directory);

struct Listed {
  std::string_view name;
  ino_t inode;
  unsigned char type;  // a d_type
  off_t next;          // the offset to resume from, valid in another process too
};
// Includes "." and "..". Stops when `visit` returns false.
Result<> list(const Entry& directory, off_t from, const std::function<bool(const Listed&)>& visit);

enum class Walk { go_on, skip, stop };
using Visitor = std::function<Walk(const Entry& directory, const std::string& directory_path, const Listed& listed)>;
// Walks the tree with few descriptors and bounded memory. Paths are relative, and `top` is ".". An error means that the
// walk was incomplete.
Result<> walk(const Entry& top, const Visitor& visit);

}  // namespace envd::mounts
