#include "fs/path_lock.hpp"

#include <condition_variable>
#include <mutex>
#include <set>

namespace envd::fs {
namespace {

struct Locks {
  std::mutex mutex;
  std::condition_variable released;
  std::set<std::string> held;
};

// Never destroyed, since a pool thread may still wait here when the process exits.
Locks& locks() {
  static auto* const all = new Locks;
  return *all;
}

}  // namespace

PathLock::PathLock(std::string real_path) : path_(std::move(real_path)) {
  std::unique_lock lock(locks().mutex);
  locks().released.wait(lock, [this] { return locks().held.insert(path_).second; });
}

PathLock::~PathLock() {
  const std::lock_guard lock(locks().mutex);
  locks().held.erase(path_);
  locks().released.notify_all();
}

}  // namespace envd::fs
