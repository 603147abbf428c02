#include "bridge/shared/shared_records.hpp"

#include "base/blocking.hpp"
#include "base/loop.hpp"
#include "base/secret.hpp"

namespace envd {

Task<Result<>> SharedRecords::catch_up(const FileLock& lock) {
  if (version_ == lock.content()) co_return {};
  CO_TRY(co_await reload_());
  version_ = lock.content();
  co_return {};
}

Task<Result<>> SharedRecords::load() {
  const Mutex::Lock turn = co_await changing_.lock();
  if (!is_shared()) co_return co_await reload_();
  CO_TRY_LET(lock, co_await FileLock::take(path_, FileLock::Mode::shared));
  co_return co_await catch_up(lock);
}

Task<Result<>> SharedRecords::refresh() {
  if (!is_shared()) co_return {};
  auto job = [path = path_] { return read_file(path); };
  const auto version = co_await within(shared_directory_timeout, blocking(job));
  if (!version) co_return shared_directory_stalled(path_);
  if (*version && **version == version_) co_return {};
  co_return co_await load();
}

Task<Result<SharedRecords::Turn>> SharedRecords::take_turn() {
  Mutex::Lock local = co_await changing_.lock();
  Turn turn{std::move(local)};
  if (!is_shared()) co_return std::move(turn);
  CO_TRY_LET(lock, co_await FileLock::take(path_, FileLock::Mode::exclusive));
  CO_TRY(co_await catch_up(lock));
  const std::string version = random_id(16);
  CO_TRY(co_await lock.write(version));
  version_ = version;
  turn.shared.emplace(std::move(lock));
  co_return std::move(turn);
}

}  // namespace envd
