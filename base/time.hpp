#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace envd {

// Every timeout uses the monotonic clock, because /init sets the wall clock.
using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using TimePoint = Clock::time_point;
using namespace std::chrono_literals;

// Converts a client's value, clamped to about ±30 years so that adding it to the current time cannot overflow.
Duration from_millis(std::int64_t count);
std::int64_t to_millis(Duration duration);

// A time by the wall clock.
struct Timestamp {
  std::int64_t seconds = 0;
  std::int32_t nanos = 0;

  static Timestamp now();
  std::int64_t unix_millis() const { return seconds * 1000 + nanos / 1'000'000; }
  auto operator<=>(const Timestamp&) const = default;
};

// In UTC, with 0, 3, 6 or 9 fraction digits. Years are clamped to 1 to 9999.
std::string to_rfc3339(Timestamp time);
std::optional<Timestamp> from_rfc3339(std::string_view text);

}  // namespace envd
