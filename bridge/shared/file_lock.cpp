#include "bridge/shared/file_lock.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/blocking.hpp"
#include "base/loop.hpp"

namespace envd {
namespace {

constexpr std::size_t largest_content = 4096;
constexpr Duration longest_pause = 20ms;
constexpr long max_jobs = 32;
constexpr Duration poll_interval = 5ms;

const std::shared_ptr<int>& job_token() {
  static const auto token = std::make_shared<int>();
  return token;
}

Result<std::pair<Fd, std::string>> open_locked(const std::string& path, int operation) {
  TRY_LET(file, open_at(AT_FDCWD, path, O_RDWR | O_CREAT, 0600));
  struct stat status{};
  const bool is_locked = ::flock(file.get(), operation | LOCK_NB) == 0 && ::fstat(file.get(), &status) == 0;
  if (!is_locked && errno != EWOULDBLOCK && errno != ESTALE) return os_error(errno, "cannot lock '{}'", path);
  // The previous holder may have unlinked the file.
  if (!is_locked || status.st_nlink == 0) return fail(Code::aborted, "'{}' is locked", path);
  TRY_LET(content, read_all(file.get(), largest_content));
  return std::pair(std::move(file), std::move(content));
}

// A job that hangs keeps its thread after its caller times out, so the number in flight is limited. The token's
// reference count tracks them: each job holds a copy until it returns.
template <class Job, class Outcome = std::invoke_result_t<Job&>>
Task<Outcome> on_shared_directory(std::string path, TimePoint deadline, Job job) {
  while (job_token().use_count() > max_jobs) {
    if (Clock::now() >= deadline) co_return shared_directory_stalled(path);
    co_await sleep_for(poll_interval);
  }
  auto counted = [token = job_token(), job = std::move(job)] { return job(); };
  std::optional<Outcome> outcome = co_await unless(sleep_until(deadline), blocking(counted));
  if (!outcome) co_return shared_directory_stalled(path);
  co_return std::move(*outcome);
}

}  // namespace

Task<Result<std::string>> read_shared_file(const std::string& path, TimePoint deadline) {
  return on_shared_directory(path, deadline, [path] { return read_file(path); });
}

Error shared_directory_stalled(std::string_view path) {
  return fail(Code::unavailable, "the shared directory does not answer, or another node keeps '{}' locked",
              path.substr(path.rfind('/') + 1));
}

Task<Result<FileLock>> FileLock::attempt(std::string path, Mode mode, TimePoint deadline) {
  auto job = [path, mode] { return open_locked(path, mode == Mode::shared ? LOCK_SH : LOCK_EX); };
  auto opened = co_await on_shared_directory(path, deadline, job);
  if (!opened) co_return opened.error().os_error == 0 ? opened.error() : opened.error().with_code(Code::internal);
  co_return FileLock(std::move(opened->first), std::move(opened->second));
}

// It polls, since a thread that waits in flock cannot be cancelled.
Task<Result<FileLock>> FileLock::take(std::string path, Mode mode, Duration limit) {
  const TimePoint deadline = Clock::now() + limit;
  for (Duration pause = 200us; Clock::now() < deadline; pause = std::min(pause * 2, longest_pause)) {
    Result<FileLock> lock = co_await attempt(path, mode, deadline);
    if (lock || lock.error().code != Code::aborted) co_return std::move(lock);
    co_await sleep_for(pause);
  }
  co_return shared_directory_stalled(path);
}

Task<Result<FileLock>> FileLock::try_take(std::string path) {
  return attempt(std::move(path), Mode::exclusive, Clock::now() + shared_directory_timeout);
}

FileLock::~FileLock() {
  if (file_) in_background([file = std::move(file_)] {});
}

Task<Result<>> FileLock::write(std::string text) const {
  auto job = [file = file_, bytes = std::move(text)]() -> Result<> {
    if (::pwrite(file->get(), bytes.data(), bytes.size(), 0) < 0 || ::fdatasync(file->get()) < 0)
      return os_error(errno, "cannot write to the shared directory");
    return {};
  };
  co_return co_await blocking(job);
}

}  // namespace envd
