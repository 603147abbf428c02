#include "bridge/shared/shared_records.hpp"

#include "base/loop.hpp"
#include "base/secret.hpp"

namespace envd {

Task<Result<SharedRecords::Turn>> SharedRecords::lock_and_catch_up(FileLock::Mode mode, TimePoint deadline) {
  std::optional<Mutex::Lock> local = co_await unless(sleep_until(deadline), changing_.lock());
  if (!local) co_return shared_directory_stalled(path_);
  CO_TRY_LET(shared, co_await FileLock::take(path_, mode, deadline - Clock::now()));
  if (version_ != shared.content()) CO_TRY(co_await reload_());
  version_ = shared.content();
  co_return Turn{std::move(*local), std::move(shared)};
}

Task<Result<>> SharedRecords::load() {
  if (!is_shared()) co_return co_await reload_();
  CO_TRY(co_await take_turn());
  co_return {};
}

Task<Result<>> SharedRecords::refresh() {
  if (!is_shared()) co_return {};
  const TimePoint deadline = Clock::now() + shared_directory_timeout;
  const Result<std::string> version = co_await read_shared_file(path_, deadline);
  if (!version || *version != version_) CO_TRY(co_await lock_and_catch_up(FileLock::Mode::shared, deadline));
  co_return {};
}

Task<Result<>> SharedRecords::reread() {
  version_.reset();
  return refresh();
}

Task<Result<SharedRecords::Turn>> SharedRecords::take_turn() {
  if (!is_shared()) {
    Mutex::Lock local = co_await changing_.lock();
    co_return Turn{std::move(local)};
  }
  CO_TRY_LET(turn, co_await lock_and_catch_up(FileLock::Mode::exclusive, Clock::now() + shared_directory_timeout));
  const std::string version = random_id(16);
  CO_TRY(co_await turn.shared->write(version));
  version_ = version;
  co_return std::move(turn);
}

}  // namespace envd
