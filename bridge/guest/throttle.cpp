#include "bridge/guest/throttle.hpp"

#include "base/loop.hpp"

namespace envd::bridge {

Throttle::Slot::Slot(Throttle& throttle)
    : throttle_(&throttle),
      place_(throttle.lease_ends_.insert(throttle.lease_ends_.begin(), Clock::now() + throttle.lease_)) {}

Throttle::Slot::~Slot() {
  if (!throttle_) return;
  throttle_->lease_ends_.erase(place_);
  throttle_->left_.notify();
}

TimePoint Throttle::next_opening() const {
  if (lease_ends_.size() < width_) return TimePoint::min();
  return *std::next(lease_ends_.begin(), static_cast<std::ptrdiff_t>(width_ - 1));
}

Task<Throttle::Slot> Throttle::enter() {
  const Mutex::Lock turn = co_await queue_.lock();
  while (next_opening() > Clock::now()) co_await first_of(sleep_until(next_opening()), left_.next());
  co_return Slot(*this);
}

}  // namespace envd::bridge
