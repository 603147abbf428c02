#include "rpc/http/callers.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "base/runtime.hpp"

namespace envd::http {
namespace {

// Under a low RLIMIT_NOFILE, unauthenticated callers could otherwise use up the descriptors needed for pipes and files.
std::size_t unauthenticated_fd_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 4;
}

}  // namespace

Callers::Caller::Caller(Callers& all) : all_(all) {
  if (all.unauthenticated_.size() >= std::min(all.max_unauthenticated_, unauthenticated_fd_limit())) all.drop_oldest();
  place_ = all.unauthenticated_.insert(all.unauthenticated_.end(), this);
}

Callers::Caller::~Caller() {
  leave_queue();
  all_.trusted_ -= is_trusted_;
  if (!is_trusted_) all_.freed_ += charged_;
  // Trim the heap: fragmentation left by one burst of connections could otherwise grow it to twice the budget.
  if (all_.freed_ > all_.max_memory_ / 8) {
    all_.freed_ = 0;
    release_memory();
  }
}

void Callers::Caller::leave_queue() {
  if (!place_) return;
  all_.unauthenticated_.erase(*std::exchange(place_, std::nullopt));
  all_.memory_ -= charged_;
}

void Callers::Caller::trust() {
  if (!place_) return;
  leave_queue();
  is_trusted_ = true;
  ++all_.trusted_;
}

void Callers::Caller::charge(std::size_t bytes) {
  constexpr std::size_t bookkeeping = 3 << 10;  // its object, its coroutines and its timer
  if (!place_) return;
  all_.memory_ -= charged_;
  charged_ = bookkeeping + bytes;
  all_.memory_ += charged_;
  while (all_.memory_ > all_.max_memory_) all_.drop_large();
}

void Callers::Caller::drop() {
  leave_queue();
  dropped_.notify();
}

Task<> Callers::Caller::until_dropped() {
  while (place_ || is_trusted_) co_await dropped_.wait();
}

bool Callers::drop_oldest() {
  if (unauthenticated_.empty()) return false;
  unauthenticated_.front()->drop();
  return true;
}

// Drops the oldest caller that holds at least half the average. By age alone, a few large bodies would evict every
// caller whose token has not arrived yet; by size alone, many small callers would evict every large /init.
void Callers::drop_large() {
  const std::size_t least = memory_ / unauthenticated_.size() / 2;
  (*std::ranges::find_if(unauthenticated_, [least](const Caller* one) { return one->charged_ >= least; }))->drop();
}

}  // namespace envd::http
