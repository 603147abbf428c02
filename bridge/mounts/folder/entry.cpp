#include "bridge/mounts/folder/entry.hpp"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include <array>
#include <climits>

namespace envd::mounts {
namespace {

constexpr std::size_t max_pending_bytes = 16 << 20;
constexpr int max_attempts = 16;

}  // namespace

Result<Entry> Entry::of(Fd fd) {
  Entry entry{std::move(fd)};
  TRY(entry.refresh());
  return entry;
}

Result<> Entry::refresh() {
  if (::fstat(fd.get(), &status) < 0) return os_error(errno, "stat");
  return {};
}

Result<Entry> open_below(int directory, const std::string& path, Links links) {
  // A guest can nest directories beyond PATH_MAX, so a long path is resolved in parts.
  if (const std::size_t slash = path.rfind('/', PATH_MAX - 1); path.size() >= PATH_MAX && slash != std::string::npos) {
    TRY_LET(part_way, open_below(directory, path.substr(0, slash)));
    return open_below(part_way.fd.get(), path.substr(slash + 1), links);
  }
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS};
  if (links != Links::follow_below) how.flags |= O_NOFOLLOW;
  if (links == Links::refuse) how.resolve |= RESOLVE_NO_SYMLINKS;
  // openat2 fails with EAGAIN if a rename anywhere on the system raced with resolving "..".
  for (int attempt = 1;; ++attempt) {
    Fd fd(static_cast<int>(::syscall(SYS_openat2, directory, path.c_str(), &how, sizeof how)));
    if (fd) return Entry::of(std::move(fd));
    if (errno == EXDEV) return os_error(EACCES, "the path leads out of the folder");
    if (errno != EAGAIN || attempt == max_attempts) return os_error(errno, "open");
  }
}

Result<> check_name(std::string_view name) {
  if (name.size() > NAME_MAX) return os_error(ENAMETOOLONG, "check the name");
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    return os_error(EINVAL, "check the name");
  }
  return {};
}

Result<> sync_directory(const Entry& directory) {
  TRY_LET(opened, open_at(directory.fd.get(), ".", O_RDONLY | O_DIRECTORY));
  if (::fsync(opened.get()) < 0) return os_error(errno, "fsync");
  return {};
}

Result<> list(const Entry& directory, off_t from, const std::function<bool(const Listed&)>& visit) {
  TRY_LET(opened, open_at(directory.fd.get(), ".", O_RDONLY | O_DIRECTORY));
  if (from != 0 && ::lseek(opened.get(), from, SEEK_SET) < 0) return os_error(errno, "seek in the directory");
  alignas(dirent64) std::array<char, 4096> records{};
  while (true) {
    const ssize_t size = ::getdents64(opened.get(), records.data(), records.size());
    if (size < 0) return os_error(errno, "list the directory");
    if (size == 0) return {};
    for (ssize_t at = 0; at < size;) {
      const auto* record = reinterpret_cast<const dirent64*>(&records[at]);
      if (!visit({record->d_name, record->d_ino, record->d_type, record->d_off})) return {};
      at += record->d_reclen;
    }
  }
}

Result<> walk(const Entry& top, const Visitor& visit) {
  Result<> outcome;
  std::vector<std::string> pending{"."};
  std::size_t pending_bytes = 1 + sizeof(std::string);
  for (bool is_stopped = false; !is_stopped && !pending.empty();) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    pending_bytes -= path.size() + sizeof(std::string);
    const Result<Entry> directory = open_below(top.fd.get(), path);
    const auto take = [&](const Listed& listed) {
      if (!check_name(listed.name)) return true;
      const Walk next = visit(*directory, path, listed);
      is_stopped = next == Walk::stop;
      if (next != Walk::go_on || (listed.type != DT_DIR && listed.type != DT_UNKNOWN)) return !is_stopped;
      if (pending_bytes > max_pending_bytes || path.size() > longest_path) {
        outcome = os_error(ENOMEM, "walk the folder");
      } else {
        pending_bytes += pending.emplace_back(fmt::format("{}/{}", path, listed.name)).size() + sizeof(std::string);
      }
      return true;
    };
    if (directory && !directory->is_directory()) continue;
    const Result<> listing = directory ? list(*directory, 0, take) : directory.error();
    if (!listing && listing.error().os_error != ENOENT) outcome = listing;
  }
  return outcome;
}

}  // namespace envd::mounts
