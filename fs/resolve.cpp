#include "fs/resolve.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <climits>
#include <optional>
#include <vector>

#include "base/text.hpp"
#include "fs/create.hpp"
#include "fs/kernel.hpp"
#include "fs/path.hpp"

namespace envd::fs {
namespace {

constexpr int most_links = 40;  // as in the kernel

Error outside(std::string_view path) {
  return {Code::permission_denied, fmt::format("path '{}' is outside the trees that --fs-root allows", path), EACCES};
}

// The usual path has no link and no "..", and one call can prove it. For any other, and before Linux 5.6, this gives
// nothing and the Walk finds out why.
std::optional<Place> resolve_at_once(std::string_view path, bool follow) {
  if (contains(path, "/..")) return std::nullopt;
  Place place{.real_path = clean_path(path)};
  const std::size_t name_at = place.real_path.rfind('/') + 1;
  place.name = place.real_path == "/" ? "." : place.real_path.substr(name_at);
  open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  const std::string parent = place.real_path.substr(0, name_at);
  place.directory = Fd(static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, parent.c_str(), &how, sizeof how)));
  if (!place.directory) return std::nullopt;
  char ignored = 0;
  if (follow && ::readlinkat(place.directory.get(), place.name.c_str(), &ignored, 1) >= 0) return std::nullopt;
  return place;
}

class Walk {
 public:
  Walk(const Caller& caller, std::string_view path, Lookup lookup) : caller_(caller), path_(path), lookup_(lookup) {}

  Result<Place> run() {
    TRY_LET(root, open_name(AT_FDCWD, "/", O_PATH | O_DIRECTORY, path_));
    held_.push_back({std::move(root), "/"});
    put_ahead(path_);
    while (!ahead_.empty() && place_.name.empty()) {
      const std::string name = std::move(ahead_.back());
      ahead_.pop_back();
      if (auto stepped = step(name); !stepped) {
        // What is or is not there, outside, is nobody's business.
        return caller_.trees().may_read(held_.back().path) ? stepped.error() : outside(path_);
      }
    }
    if (place_.name.empty()) {  // it ended on a directory that was entered
      place_.real_path = held_.back().path;
      place_.name = held_.size() == 1 ? "." : base_name(place_.real_path);
      if (held_.size() > 1) held_.pop_back();
    }
    place_.directory = std::move(held_.back().fd);
    return std::move(place_);
  }

 private:
  struct Held {
    Fd fd;
    std::string path;
  };

  int here() const { return held_.back().fd.get(); }

  void put_ahead(std::string_view path) {
    const auto parts = components(path);
    ahead_.insert(ahead_.end(), parts.rbegin(), parts.rend());
  }

  Result<> step(const std::string& name) {
    TRY(place_.link_owners.may_access(here(), X_OK, path_));
    if (name == "..") {
      if (held_.size() > 1) held_.pop_back();
      return {};
    }
    std::string real = join_path(held_.back().path, name);
    if (real.size() >= PATH_MAX) return path_error(ENAMETOOLONG, "resolve", path_);
    const bool is_last = ahead_.empty();
    if (is_last && !lookup_.follow) return arrive(name, std::move(real));

    // O_DIRECTORY is what sets off an automount.
    auto opened = open_name(here(), name, O_PATH | (is_last ? 0 : O_DIRECTORY), path_);
    if (!opened && opened.error().os_error == ENOTDIR) opened = open_name(here(), name, O_PATH, path_);
    if (!opened) {
      if (opened.error().os_error != ENOENT) return opened.error();
      return is_last ? arrive(name, std::move(real)) : pass_missing(name, std::move(real));
    }
    TRY_LET(status, status_of(opened->get(), path_));
    if (S_ISLNK(status.st_mode)) return follow(opened->get(), status.st_uid, name, std::move(real));
    if (is_last) return arrive(name, std::move(real));
    if (!S_ISDIR(status.st_mode)) return path_error(ENOTDIR, "resolve", path_);
    return enter(std::move(*opened), std::move(real));
  }

  Result<> arrive(const std::string& name, std::string real) {
    place_.name = name;
    place_.real_path = std::move(real);
    return {};
  }

  Result<> enter(Fd directory, std::string real) {
    if (!caller_.trees().may_pass(real)) return outside(path_);
    held_.push_back({std::move(directory), std::move(real)});
    return {};
  }

  Result<> follow(int link, uid_t owner, const std::string& name, std::string real) {
    if (++links_ > most_links) return path_error(ELOOP, "resolve", path_);
    place_.through_link = true;
    const bool is_unrestricted = place_.link_owners.empty() && !caller_.trees().confines();
    if (caller_.distrusts_links) place_.link_owners.add(owner);
    TRY_LET(target, read_link(link, "", path_));
    if (!target.starts_with('/')) {
      put_ahead(target);
    } else if (is_unrestricted && !ahead_.empty() && filesystem_of(here()) == Filesystem::proc) {
      // /proc/PID/root and its kind lead into another mount namespace, where their text does not.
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
    TRY(place_.link_owners.may_access(here(), W_OK | X_OK, path_));
    if (lookup_.parents == MissingParents::tolerate) {
      for (; !ahead_.empty(); ahead_.pop_back()) real = join_path(real, ahead_.back());
      place_.lacks_parents = true;
      real = clean_path(real);
      return arrive(std::string(base_name(real)), real);
    }
    auto made = create_directory(here(), name, 0755, caller_.owner, real);
    if (made) return enter(std::move(*made), std::move(real));
    // Uploads that run side by side make the same parents. Counted as a link, so that this cannot go on for ever.
    if (made.error().os_error != EEXIST || ++links_ > most_links) return made.error();
    ahead_.push_back(name);
    return {};
  }

  const Caller& caller_;
  std::string_view path_;
  Lookup lookup_;
  std::vector<std::string> ahead_;  // the next component is the last
  std::vector<Held> held_;          // from the root down
  int links_ = 0;
  Place place_;
};

}  // namespace

Result<> check_writable(const Caller& caller, std::string_view real_path, std::string_view path) {
  if (caller.trees().may_write(real_path)) return {};
  if (!caller.trees().may_read(real_path)) return outside(path);
  return Error(Code::permission_denied, fmt::format("path '{}' is in a tree that --fs-root makes read-only", path),
               EACCES);
}

Result<Place> resolve(const Caller& caller, std::string_view path, Lookup lookup) {
  std::optional<Place> place = resolve_at_once(path, lookup.follow);
  if (!place) {
    TRY_LET(walked, Walk(caller, path, lookup).run());
    place = std::move(walked);
  }
  if (!caller.trees().may_read(place->real_path)) return outside(path);
  if (lookup.writes) TRY(check_writable(caller, place->real_path, path));
  return std::move(*place);
}

Result<Directory> open_directory(const Place& place, std::string_view path) {
  auto opened = open_name(place.directory.get(), place.name, O_RDONLY | O_DIRECTORY, path);
  if (!opened && opened.error().os_error == ENOTDIR) {
    return Error(Code::invalid_argument, fmt::format("path '{}' is not a directory", path), ENOTDIR);
  }
  TRY(opened);
  TRY(place.link_owners.may_access(opened->get(), R_OK | X_OK, path));
  return Directory{std::move(*opened), place.real_path, place.link_owners};
}

Result<Directory> open_directory(const Caller& caller, std::string_view path) {
  TRY_LET(place, resolve(caller, path));
  return open_directory(place, path);
}

Result<Fd> open_below(const Directory& top, std::string_view relative) {
  TRY_LET(current, duplicate(top.fd.get()));
  for (const std::string_view name : components(relative)) {
    TRY_LET(next, open_name(current.get(), std::string(name), O_PATH | O_DIRECTORY, relative));
    TRY(top.link_owners.may_access(next.get(), X_OK, relative));
    current = std::move(next);
  }
  return std::move(current);
}

}  // namespace envd::fs
