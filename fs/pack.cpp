#include <fnmatch.h>

#include <algorithm>

#include "base/memory_file.hpp"
#include "fs/archive.hpp"
#include "fs/hard_links.hpp"
#include "fs/kernel.hpp"
#include "fs/path.hpp"
#include "fs/resolve.hpp"
#include "fs/staged_name.hpp"
#include "fs/tar_writer.hpp"
#include "fs/tree_walk.hpp"

namespace envd::fs {
namespace {

constexpr std::size_t largest_kernel_file = 16 << 20;

bool matches(std::string pattern, const std::string& path) {
  while (pattern.ends_with('/')) pattern.pop_back();
  if (pattern.starts_with('/') || pattern.starts_with("./")) {
    return ::fnmatch(pattern.c_str() + pattern.find('/') + 1, path.c_str(), 0) == 0;
  }
  while (pattern.starts_with("**/")) pattern.erase(0, 3);  // "**/" also matches zero directories
  std::size_t tail = 0;
  do {
    if (::fnmatch(pattern.c_str(), path.c_str() + tail, 0) == 0) return true;
    tail = path.find('/', tail) + 1;
  } while (tail != 0);
  return false;
}

// Copies a file of /proc or /sys into memory: its st_size is meaningless, and tar needs the size first.
Result<Fd> snapshot(int file, struct stat& status, std::string_view path) {
  const auto content = read_all(file, largest_kernel_file);
  if (!content) return content.error().with_context(fmt::format("cannot archive '{}'", path));
  auto copy = memory_file(*content);
  if (!copy) return path_error(copy.error().os_error, "read", path);
  TRY_LET(copied, status_of(copy->get(), path));
  status.st_size = copied.st_size;
  status.st_blocks = copied.st_blocks;
  return copy;
}

class Packer {
 public:
  Packer(int output, const PackOptions& options) : options_(options), writer_(output, options.gzip) {}

  Result<> add_file(const Place& place, std::string entry_path, bool is_alone = false) {
    TRY_LET(file, place.open(O_RDONLY));
    TRY_LET(status, file.status(place.path()));
    if (!S_ISREG(status.st_mode)) return path_error(ENOENT, "read", place.path());
    ++totals_.files;
    if (const std::string* first = hard_links_.first_name(status, entry_path)) {
      return writer_.add({TarEntry::Type::hard_link, std::move(entry_path), *first}, status);
    }
    // Only for a single file: in a tree, some kernel files cannot be read, and reading others consumes their data.
    TRY_LET(copy, is_alone && is_pseudo(file.filesystem()) ? snapshot(file.fd(), status, place.path()) : Fd());
    totals_.bytes += status.st_size;
    return writer_.add({TarEntry::Type::file, std::move(entry_path)}, status, copy ? copy.get() : file.fd());
  }

  Result<> add_contents(const Directory& top, const std::string& path) {
    if (!options_.file_name.empty()) {
      TRY_LET(status, top.status(path));
      TRY(writer_.add({TarEntry::Type::directory, "."}, status));
    }
    TRY_LET(walk, TreeWalk::open(top, path));
    while (walk.next()) {
      const auto excludes = [&walk](const std::string& pattern) { return matches(pattern, walk.relative_path()); };
      if (is_staged_name(walk.name()) || std::any_of(options_.exclude.begin(), options_.exclude.end(), excludes))
        continue;
      if (auto added = add_current(walk); !added && !has_vanished(added.error())) return added;
    }
    return {};
  }

  Result<ArchiveTotals> finish() {
    TRY(writer_.finish());
    return totals_;
  }

 private:
  Result<> add_current(TreeWalk& walk) {
    const Place place = walk.place();
    if (walk.is_regular_file()) return add_file(place, walk.relative_path());
    TRY_LET(status, place.status());
    if (S_ISDIR(status.st_mode)) {
      TRY(walk.enter());
      return writer_.add({TarEntry::Type::directory, walk.relative_path()}, status);
    }
    if (!S_ISLNK(status.st_mode)) return {};
    const auto target = place.read_link();
    if (!target) return target.error().os_error == EINVAL ? Result<>() : target.error();  // no longer a link
    ++totals_.files;
    return writer_.add({TarEntry::Type::symlink, walk.relative_path(), *target}, status);
  }

  const PackOptions& options_;
  TarWriter writer_;
  ArchiveTotals totals_;
  HardLinks hard_links_;
};

}  // namespace

Result<ArchiveTotals> pack(const Caller& caller, std::string_view path, int output, const PackOptions& options) {
  TRY_LET(full, caller.expand(path));
  TRY_LET(place, resolve(caller, full));
  TRY_LET(status, place.status());
  Packer packer(output, options);
  if (S_ISDIR(status.st_mode)) {
    TRY_LET(top, open_directory(place));
    TRY(packer.add_contents(top, full));
  } else if (S_ISREG(status.st_mode)) {
    const std::string_view name = options.file_name.empty() ? base_name(full) : options.file_name;
    TRY(packer.add_file(place, std::string(name), true));
  } else {
    return fail(Code::invalid_argument, "path '{}' is neither a regular file nor a directory", full);
  }
  return packer.finish();
}

}  // namespace envd::fs
