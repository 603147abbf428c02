// The bridge's counters, for Prometheus. No label takes its values from a sandbox or a caller's text, so the number
// of series is bounded.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/time.hpp"

namespace envd::bridge {

class Histogram {
 public:
  void observe(Duration duration);
  void render(std::string& out, std::string_view name) const;

 private:
  static constexpr std::array bounds = {0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0};

  std::array<std::uint64_t, bounds.size()> at_most_{};
  std::uint64_t count_ = 0;
  double sum_ = 0;
};

// The string_view keys must be string literals.
struct Metrics {
  std::map<std::pair<std::string_view, int>, std::uint64_t> requests;         // by kind and status
  std::map<std::pair<std::string_view, bool>, std::uint64_t> launcher_calls;  // by verb and success
  std::map<std::string_view, std::uint64_t> ends;                             // by reason
  std::map<std::string_view, std::uint64_t> admission_refusals;               // by limit
  std::uint64_t forwarded_requests = 0;
  std::uint64_t guest_connections = 0;
  std::uint64_t guest_failures = 0;
  std::uint64_t bytes_to_guests = 0;
  std::uint64_t bytes_from_guests = 0;
  std::uint64_t expirations = 0;
  std::uint64_t unusable_state_files = 0;
  std::map<std::pair<std::string_view, std::string_view>, std::uint64_t> egress_decisions;  // by kind and outcome
  std::size_t egress_connections = 0;
  std::uint64_t egress_bytes_sent = 0;
  std::uint64_t egress_bytes_received = 0;
  std::uint64_t egress_worker_starts = 0;
  Histogram answer_time;
  Histogram launch_time;
};

// Values that are computed at each scrape.
struct Gauges {
  std::uint64_t running = 0;
  std::uint64_t paused = 0;
  std::uint64_t open_requests = 0;
  std::map<std::string, std::size_t, std::less<>> pooled;  // by template
};

// The process-wide metrics. Use them only on the event loop's thread.
Metrics& metrics();
// In Prometheus's text format.
std::string render_metrics(const Gauges& gauges);

}  // namespace envd::bridge
