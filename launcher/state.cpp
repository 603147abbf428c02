#include "launcher/state.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/accounts.hpp"
#include "launcher/files.hpp"
#include "launcher/remove_tree.hpp"

namespace envd::launcher {
namespace {

Result<std::string> directory_of(const Request& request) {
  TRY_LET(id, request.checked_sandbox_id());
  TRY_LET(parent, sandboxes_directory());
  return path_in(parent, id);
}

Result<Fd> open_sandbox(const std::string& directory) {
  auto opened = open_at(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
  if (opened || opened.error().os_error != ENOENT) return opened;
  return fail(Code::not_found, "sandbox {} was not found", base_name(directory));
}

// `create` also holds an OFD lock, which others can test without taking it, and which is released if `create` is
// killed.
void mark_as_being_created(const Fd& directory) {
  struct flock whole{.l_type = F_RDLCK, .l_whence = SEEK_SET};
  ::fcntl(directory.get(), F_OFD_SETLK, &whole);
}

bool is_being_created(const Fd& directory) {
  struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return ::fcntl(directory.get(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

Result<> stop_and_remove(const std::string& directory, const DirectoryAction& stop) {
  TRY(stop(directory));
  return remove_tree(directory);
}

}  // namespace

Result<std::string> state_directory(std::string_view kind) {
  std::string root = setting("ENVD_LAUNCHER_STATE", ::geteuid() == 0 ? "/var/lib/envd/launcher" : "");
  if (root.empty()) {
    const auto user = Accounts::current()->find(::geteuid());
    const std::string home = setting("HOME", user ? user->home : "");
    root = path_in(setting("XDG_STATE_HOME", path_in(home, ".local/state")), "envd");
  }
  return absolute(path_in(root, kind));
}

Result<Fd> lock_directory(const std::string& directory, int mode) {
  while (true) {
    TRY_LET(lock, open_sandbox(directory));
    struct stat held{};
    struct stat named{};
    if (::flock(lock.get(), mode) < 0 || ::fstat(lock.get(), &held) < 0) {
      return os_error(errno, "lock '{}'", directory);
    }
    // During the wait it may have been removed, and even made again.
    if (::stat(directory.c_str(), &named) == 0 && named.st_ino == held.st_ino) return std::move(lock);
  }
}

Result<std::string> sandboxes_directory() { return state_directory("sandboxes"); }

Result<std::string> snapshots_directory() { return state_directory("snapshots"); }

Result<LockedSandbox> lock_sandbox(const Request& request) {
  TRY_LET(directory, directory_of(request));
  TRY_LET(lock, lock_directory(directory, LOCK_EX));
  return LockedSandbox{directory, std::move(lock)};
}

Result<> create_sandbox(const Request& request, const DirectoryAction& start, const DirectoryAction& stop) {
  TRY_LET(directory, directory_of(request));
  TRY_LET(parent, sandboxes_directory());
  TRY(make_private_directory(parent));
  if (auto made = make_directory(directory); !made) {
    if (made.error().os_error != EEXIST) return made;
    return fail(Code::already_exists, "sandbox {} already exists", base_name(directory));
  }
  TRY_LET(lock, lock_directory(directory, LOCK_EX));
  mark_as_being_created(lock);
  Result<> started = start(directory);
  if (started) return {};
  if (const auto removed = stop_and_remove(directory, stop); !removed) warn(removed.error().message);
  return started;
}

Result<> destroy_sandbox(const Request& request, const DirectoryAction& stop) {
  TRY_LET(directory, directory_of(request));
  ::chmod(directory.c_str(), 0700);  // A local sandbox's commands can reach even this directory.
  const auto lock = lock_directory(directory, LOCK_EX);
  if (!lock) return lock.error().code == Code::not_found ? Result<>() : lock.error();
  return stop_and_remove(directory, stop);
}

Result<GuestStatus> report_status(const Request& request, const Inspection& inspect) {
  TRY_LET(directory, directory_of(request));
  TRY_LET(opened, open_sandbox(directory));
  return is_being_created(opened) ? GuestStatus() : inspect(directory);
}

}  // namespace envd::launcher
