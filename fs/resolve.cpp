#include "fs/resolve.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <climits>
#include <optional>
#include <vector>

#include "base/text.hpp"
#include "fs/kernel.hpp"
#include "fs/link_owners.hpp"
#include "fs/path.hpp"

namespace envd::fs {
namespace {

constexpr int max_links = 40;  // as in the kernel

Error outside(std::string_view path) {
  return {Code::permission_denied, fmt::format("path '{}' is outside the trees that --fs-root allows", path), EACCES};
}

const std::shared_ptr<const LinkOwners>& no_link_owners() {
  static const auto* const none = new auto(std::make_shared<const LinkOwners>());
  return *none;
}

// The fast path: one openat2 resolves a path that has no link and no "..". For any other path or any error, and before
// Linux 5.6, this returns nothing and Walk resolves it step by step.
std::optional<Resolved> resolve_at_once(std::string_view path, bool follow) {
  if (contains(path, "/..")) return std::nullopt;
  std::string real = clean_path(path);
  const std::size_t name_at = real.rfind('/') + 1;
  std::string name = real == "/" ? "." : real.substr(name_at);
  open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  Fd parent(static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, real.substr(0, name_at).c_str(), &how, sizeof how)));
  if (!parent) return std::nullopt;
  char ignored = 0;
  if (follow && ::readlinkat(parent.get(), name.c_str(), &ignored, 1) >= 0) return std::nullopt;
  const Directory directory(std::make_shared<const Fd>(std::move(parent)), no_link_owners());
  return Resolved{directory.at(std::move(name), std::string(path)), std::move(real)};
}

class Walk {
 public:
  Walk(const Caller& caller, std::string_view path, Lookup lookup) : caller_(caller), path_(path), lookup_(lookup) {}

  Result<Resolved> run() {
    TRY_LET(root, open_name(AT_FDCWD, "/", O_PATH | O_DIRECTORY, path_));
    held_.push_back({std::make_shared<const Fd>(std::move(root)), "/"});
    put_ahead(path_);
    while (!ahead_.empty() && name_.empty()) {
      const std::string name = std::move(ahead_.back());
      ahead_.pop_back();
      if (auto stepped = step(name); !stepped) {
        // Outside the roots, a missing path and a present one get the same error.
        return caller_.trees().may_read(held_.back().path) ? stepped.error() : outside(path_);
      }
    }
    if (name_.empty()) {  // the path ended on a directory that was entered
      real_path_ = held_.back().path;
      name_ = held_.size() == 1 ? "." : base_name(real_path_);
      if (held_.size() > 1) held_.pop_back();
    }
    return Resolved{place_of(name_), std::move(real_path_), through_link_, lacks_parents_};
  }

 private:
  struct Held {
    std::shared_ptr<const Fd> fd;
    std::string path;
  };

  int here() const { return held_.back().fd->get(); }

  Place place_of(const std::string& name) const {
    return Directory(held_.back().fd, link_owners_).at(name, std::string(path_));
  }

  void put_ahead(std::string_view path) {
    const auto parts = components(path);
    ahead_.insert(ahead_.end(), parts.rbegin(), parts.rend());
  }

  Result<> step(const std::string& name) {
    TRY(link_owners_->may_access(here(), X_OK, path_));
    if (name == "..") {
      if (held_.size() > 1) held_.pop_back();
      return {};
    }
    std::string real = join_path(held_.back().path, name);
    if (real.size() >= PATH_MAX) return path_error(ENAMETOOLONG, "resolve", path_);
    const bool is_last = ahead_.empty();
    if (is_last && !lookup_.follow) return arrive(name, std::move(real));

    // O_DIRECTORY triggers automounts.
    auto opened = open_name(here(), name, O_PATH | (is_last ? 0 : O_DIRECTORY), path_);
    if (!opened && opened.error().os_error == ENOTDIR) opened = open_name(here(), name, O_PATH, path_);
    if (!opened) {
      if (opened.error().os_error != ENOENT) return opened.error();
      return is_last ? arrive(name, std::move(real)) : pass_missing(name, std::move(real));
    }
    TRY_LET(status, status_of(opened->get(), path_));
    if (S_ISLNK(status.st_mode)) return follow(opened->get(), status.st_uid, name, std::move(real));
    if (is_last) return arrive(name, std::move(real));
    if (!S_ISDIR(status.st_mode)) return not_a_directory(real);
    return enter(std::move(*opened), std::move(real));
  }

  // For a lookup that creates nothing, a path below a file is reported as missing.
  Error not_a_directory(std::string_view real) const {
    if (!caller_.trees().may_read(real)) return outside(path_);
    if (lookup_.parents == MissingParents::fail) {
      return {Code::not_found, fmt::format("path '{}' does not exist: '{}' is not a directory", path_, real), ENOENT};
    }
    return {Code::invalid_argument, fmt::format("cannot create '{}': '{}' is not a directory", path_, real), ENOTDIR};
  }

  Result<> arrive(const std::string& name, std::string real) {
    name_ = name;
    real_path_ = std::move(real);
    return {};
  }

  Result<> enter(Fd directory, std::string real) {
    if (!caller_.trees().may_pass(real)) return outside(path_);
    held_.push_back({std::make_shared<const Fd>(std::move(directory)), std::move(real)});
    return {};
  }

  Result<> follow(int link, uid_t owner, const std::string& name, std::string real) {
    if (++links_ > max_links) return path_error(ELOOP, "resolve", path_);
    through_link_ = true;
    const bool is_unrestricted = link_owners_->empty() && !caller_.trees().confines();
    if (caller_.distrusts_links) link_owners_->add(owner);
    TRY_LET(target, read_link(link, "", path_));
    if (!target.starts_with('/')) {
      put_ahead(target);
    } else if (is_unrestricted && !ahead_.empty() && filesystem_of(here()) == Filesystem::proc) {
      // Magic links such as /proc/PID/root lead into another mount namespace, which their readlink text does not.
      Fd directory(::openat(here(), name.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
      if (!directory) return path_error(errno, "resolve", path_);
      return enter(std::move(directory), std::move(real));
    } else {
      held_.resize(1);
      put_ahead(target);
    }
    return {};
  }

  Result<> pass_missing(const std::string& name, std::string real) {
    if (lookup_.parents == MissingParents::fail) return path_error(ENOENT, "resolve", path_);
    TRY(check_writable(caller_, real, path_));
    if (lookup_.parents == MissingParents::tolerate) {
      for (; !ahead_.empty(); ahead_.pop_back()) real = join_path(real, ahead_.back());
      lacks_parents_ = true;
      return arrive(name, clean_path(real));
    }
    // Concurrent uploads may create the same parents.
    const auto made = place_of(name).make_directory(0755, caller_.owner);
    if (!made && made.error().os_error != EEXIST) return made.error();
    // Retry the component, to enter it. Retries are limited, in case another process keeps removing it.
    if (real == last_made_ && ++links_ > max_links) return path_error(ENOENT, "resolve", path_);
    last_made_ = std::move(real);
    ahead_.push_back(name);
    return {};
  }

  const Caller& caller_;
  std::string_view path_;
  Lookup lookup_;
  std::vector<std::string> ahead_;  // remaining components, in reverse order
  std::vector<Held> held_;          // from the root down
  int links_ = 0;
  std::string last_made_;
  std::shared_ptr<LinkOwners> link_owners_ = std::make_shared<LinkOwners>();
  std::string name_;  // empty until the walk is complete
  std::string real_path_;
  bool through_link_ = false;
  bool lacks_parents_ = false;
};

}  // namespace

Result<> check_writable(const Caller& caller, std::string_view real_path, std::string_view path) {
  if (caller.trees().may_write(real_path)) return {};
  if (!caller.trees().may_read(real_path)) return outside(path);
  return Error(Code::permission_denied, fmt::format("path '{}' is in a tree that --fs-root makes read-only", path),
               EACCES);
}

Result<Resolved> resolve(const Caller& caller, std::string_view path, Lookup lookup) {
  std::optional<Resolved> place = resolve_at_once(path, lookup.follow);
  if (!place) {
    TRY_LET(walked, Walk(caller, path, lookup).run());
    place = std::move(walked);
  }
  if (!caller.trees().may_read(place->real_path)) return outside(path);
  if (lookup.writes) TRY(check_writable(caller, place->real_path, path));
  return std::move(*place);
}

Result<Directory> open_directory(const Place& place) {
  auto entered = place.enter();
  if (entered || entered.error().os_error != ENOTDIR) return entered;
  return Error(Code::invalid_argument, fmt::format("path '{}' is not a directory", place.path()), ENOTDIR);
}

Result<Bookmark> Bookmark::of(const Directory& directory, std::string real_path) {
  TRY_LET(status, directory.status(real_path));
  Bookmark bookmark;
  bookmark.real_path_ = std::move(real_path);
  bookmark.id_ = id_of(status);
  bookmark.link_owners_ = directory.link_owners_;
  return bookmark;
}

Result<Directory> Bookmark::reopen(const Caller& caller) const {
  TRY_LET(place, resolve(caller, real_path_));
  TRY_LET(directory, open_directory(place));
  TRY_LET(status, directory.status(real_path_));
  if (id_of(status) != id_) return path_error(ENOENT, "open", real_path_);
  return Directory(directory.fd_, link_owners_);
}

}  // namespace envd::fs
