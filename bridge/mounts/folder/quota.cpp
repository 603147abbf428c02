#include "bridge/mounts/folder/quota.hpp"

#include <sys/file.h>

#include <algorithm>

namespace envd::mounts {

Quota::Turn::Turn(const Quota* quota) : quota_(quota) {
  while (quota_ && ::flock(quota_->ledger_.get(), LOCK_EX) < 0 && errno == EINTR) continue;
}

Quota::Turn::~Turn() {
  if (quota_) ::flock(quota_->ledger_.get(), LOCK_UN);
}

Result<std::uint64_t> Quota::load() const {
  std::uint64_t used = 0;
  const ssize_t size = ::pread(ledger_.get(), &used, sizeof used, 0);
  if (size < 0) return os_error(errno, "read the volume's usage");
  return size == sizeof used ? used : unknown;
}

Result<> Quota::store(std::uint64_t used) const {
  if (::pwrite(ledger_.get(), &used, sizeof used, 0) < 0) return os_error(errno, "write the volume's usage");
  return {};
}

Result<std::uint64_t> Quota::recount(const Entry& root) {
  const TimePoint start = Clock::now();
  std::uint64_t used = 0;
  const Result<> walked = walk(root, [&](const Entry& directory, const std::string&, const Listed& listed) {
    struct stat status{};
    ::fstatat(directory.fd.get(), std::string(listed.name).c_str(), &status, AT_SYMLINK_NOFOLLOW);
    used +=
        quota_unit + (S_ISREG(status.st_mode) ? quota_cost(status.st_size) / std::max<nlink_t>(status.st_nlink, 1) : 0);
    return Walk::go_on;
  });
  count_is_fresh_until_ = Clock::now() + 10 * (Clock::now() - start);
  // If the walk was incomplete, keep the old value, or a tree that is too deep to walk would escape the quota.
  if (!walked) return load();
  TRY(store(used));
  counted_ = used;
  return used;
}

Result<> Quota::charge(const Entry& root, std::uint64_t bytes, std::uint64_t freed) {
  if (bytes == 0) return {};
  const std::uint64_t needed = bytes + unlisted_cost();
  const auto fits = [&](std::uint64_t used) {
    return needed <= limit_ && used - std::min(used, freed) <= limit_ - needed;
  };
  Result<std::uint64_t> used = load();
  const bool is_exact = used && *used == counted_ && Clock::now() < count_is_fresh_until_;
  if (used && needed <= limit_ && !fits(*used) && !is_exact) used = recount(root);
  TRY(used);
  if (!fits(*used)) return os_error(ENOSPC, "the volume may hold {} bytes", limit_);
  return store(*used + bytes);
}

void Quota::refund(std::uint64_t bytes) const {
  const Result<std::uint64_t> used = load();
  if (bytes > 0 && used && *used != unknown) (void)store(*used - std::min(*used, bytes));
}

Result<std::uint64_t> Quota::usage(const Entry& root) {
  Result<std::uint64_t> used = load();
  if (used && *used == unknown) used = recount(root);
  TRY(used);
  return std::min(*used, limit_) + unlisted_cost();
}

}  // namespace envd::mounts
