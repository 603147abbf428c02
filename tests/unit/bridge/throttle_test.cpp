#include "bridge/guest/throttle.hpp"

#include <catch2/catch.hpp>

#include "base/loop.hpp"

using namespace envd;
using namespace envd::bridge;

TEST_CASE("a full throttle lets the next one in when a holder leaves") {
  Throttle throttle(2, 1h);
  std::optional<Throttle::Slot> first = run_loop(throttle.enter());
  const Throttle::Slot second = run_loop(throttle.enter());
  CHECK_FALSE(run_loop(within(5ms, throttle.enter())));
  first.reset();
  CHECK(run_loop(within(30s, throttle.enter())));
}

TEST_CASE("a holder that hangs stops counting when its lease ends") {
  Throttle throttle(1, 5ms);
  const Throttle::Slot hung = run_loop(throttle.enter());
  CHECK(run_loop(within(30s, throttle.enter())));
}
