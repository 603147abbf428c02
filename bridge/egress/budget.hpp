#pragma once

#include <algorithm>

#include "base/loop.hpp"

namespace envd::egress {

// A rate limiter on one sandbox's use of the bridge's event loop. Work over the limit is delayed, never refused.
class Budget {
 public:
  // In units of about what one connection costs.
  static constexpr int connection = 1;
  static constexpr int request = 1;
  static constexpr int query = 2;
  static constexpr int certificate = 10;

  Task<> spend(int cost) {
    const TimePoint now = Clock::now();
    paid_until_ = std::max(paid_until_, now - burst * unit) + cost * unit;
    if (paid_until_ > now) co_await sleep_until(paid_until_);
  }

 private:
  static constexpr Duration unit = 2ms;
  static constexpr int burst = 2000;

  TimePoint paid_until_ = TimePoint::min();
};

}  // namespace envd::egress
