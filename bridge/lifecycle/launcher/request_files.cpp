#include "bridge/lifecycle/launcher/request_files.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/memory_file.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"

namespace envd::bridge {
namespace {

constexpr Duration poll_interval = 50ms;

// The flock belongs to the open file description, so it lasts for as long as a child has the file as its stdin.
Result<Fd> write_locked(const std::string& path, std::string_view request) {
  TRY_LET(file, open_at(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600));
  if (::flock(file.get(), LOCK_EX | LOCK_NB) < 0) return os_error(errno, "cannot lock '{}'", path);
  TRY(write_all(file.get(), request));
  ::lseek(file.get(), 0, SEEK_SET);
  return std::move(file);
}

Task<> until_unlocked(int file) {
  while (::flock(file, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) co_await sleep_for(poll_interval);
}

}  // namespace

Result<> RequestFiles::recover(std::string directory, Duration limit) {
  directory_ = std::move(directory);
  if (::mkdir(directory_.c_str(), 0700) < 0 && errno != EEXIST) return os_error(errno, "cannot make '{}'", directory_);
  TRY_LET(names, list_names(directory_));
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}/{}", directory_, name);
    Result<Fd> file = open_at(AT_FDCWD, path, O_RDONLY);
    Result<std::string> request = read_file(path);
    if (file && request) waiting_.spawn(await_orphan({std::move(*file), path}, std::move(*request), limit));
  }
  return {};
}

Task<> RequestFiles::await_orphan(RequestFile orphan, std::string request, Duration limit) {
  const auto place = orphaned_.insert(orphaned_.end(), std::move(request));
  const bool ended = co_await within(limit, until_unlocked(orphan.file.get()));
  if (!ended) log::warn("an earlier bridge's launcher still runs", {{"path", orphan.path}});
  orphaned_.erase(place);
  settled_.notify();
  co_await remove(orphan.path);
}

Task<> RequestFiles::until_settled(std::string_view id) {
  const auto names_it = [id](const std::string& request) { return contains(request, id); };
  while (std::ranges::any_of(orphaned_, names_it)) co_await settled_.wait();
}

Task<Result<RequestFile>> RequestFiles::make(std::string request) const {
  if (!directory_.empty()) {
    const std::string path = fmt::format("{}/{}", directory_, random_id(20));
    auto job = [path, request] { return write_locked(path, request); };
    Result<Fd> file = co_await blocking(job);
    if (file) co_return RequestFile{std::move(*file), path};
    co_await remove(path);
  }
  CO_TRY_LET(file, memory_file(request));
  co_return RequestFile{std::move(file)};
}

Task<> RequestFiles::remove(std::string path) {
  if (path.empty()) co_return;
  auto job = [file = std::move(path)] { ::unlink(file.c_str()); };
  co_await blocking(job);
}

}  // namespace envd::bridge
