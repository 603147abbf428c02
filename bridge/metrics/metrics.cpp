#include "bridge/metrics/metrics.hpp"

#include <fmt/core.h>

#include "base/json_writer.hpp"
#include "base/utf8.hpp"

namespace envd::bridge {
namespace {

void describe(std::string& out, std::string_view name, std::string_view type, std::string_view help) {
  out += fmt::format("# HELP envd_bridge_{0} {1}\n# TYPE envd_bridge_{0} {2}\n", name, help, type);
}

void sample(std::string& out, std::string_view series, std::uint64_t value) {
  out += fmt::format("envd_bridge_{} {}\n", series, value);
}

void counter(std::string& out, std::string_view name, std::string_view help, std::uint64_t value) {
  describe(out, name, "counter", help);
  sample(out, name, value);
}

void render_gauges(std::string& out, const Gauges& gauges) {
  describe(out, "sandboxes", "gauge", "Sandboxes, by state.");
  sample(out, R"(sandboxes{state="running"})", gauges.running);
  sample(out, R"(sandboxes{state="paused"})", gauges.paused);
  describe(out, "pooled_sandboxes", "gauge", "Guests that are ready in a warm pool.");
  for (const auto& [name, count] : gauges.pooled) {
    const std::string quoted = json_quote(printable(name));  // Prometheus escapes quotes and backslashes as JSON does
    sample(out, fmt::format("pooled_sandboxes{{template={}}}", quoted), count);
  }
  describe(out, "open_requests", "gauge", "Requests and streams now open to guests.");
  sample(out, "open_requests", gauges.open_requests);
}

void render_egress(std::string& out, const Metrics& all) {
  describe(out, "egress_decisions_total", "counter", "Outbound connections, DNS queries and requests, by outcome.");
  for (const auto& [key, count] : all.egress_decisions) {
    sample(out, fmt::format(R"(egress_decisions_total{{kind="{}",outcome="{}"}})", key.first, key.second), count);
  }
  describe(out, "egress_connections", "gauge", "Outbound connections that are open.");
  sample(out, "egress_connections", all.egress_connections);
  counter(out, "egress_sent_bytes_total", "Bytes sent on outbound connections that have ended.", all.egress_bytes_sent);
  counter(out, "egress_received_bytes_total", "Bytes received on them.", all.egress_bytes_received);
  counter(out, "egress_worker_starts_total", "Worker processes started.", all.egress_worker_starts);
}

}  // namespace

void Histogram::observe(Duration duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  for (std::size_t i = 0; i < bounds.size(); ++i) at_most_[i] += seconds <= bounds[i];
  ++count_;
  sum_ += seconds;
}

void Histogram::render(std::string& out, std::string_view name) const {
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    sample(out, fmt::format(R"({}_bucket{{le="{}"}})", name, bounds[i]), at_most_[i]);
  }
  sample(out, fmt::format(R"({}_bucket{{le="+Inf"}})", name), count_);
  out += fmt::format("envd_bridge_{0}_sum {1}\nenvd_bridge_{0}_count {2}\n", name, sum_, count_);
}

Metrics& metrics() {
  static Metrics all;
  return all;
}

std::string render_metrics(const Gauges& gauges) {
  const Metrics& all = metrics();
  std::string out;
  render_gauges(out, gauges);

  describe(out, "requests_total", "counter", "Answers, by what was asked (api, agent or port) and status.");
  for (const auto& [key, count] : all.requests) {
    sample(out, fmt::format(R"(requests_total{{kind="{}",status="{}"}})", key.first, key.second), count);
  }
  describe(out, "launcher_calls_total", "counter", "Runs of the launcher.");
  for (const auto& [key, count] : all.launcher_calls) {
    const std::string_view outcome = key.second ? "ok" : "failed";
    sample(out, fmt::format(R"(launcher_calls_total{{verb="{}",outcome="{}"}})", key.first, outcome), count);
  }
  describe(out, "ends_total", "counter", "Sandboxes that ended, by reason.");
  for (const auto& [reason, count] : all.ends) sample(out, fmt::format(R"(ends_total{{reason="{}"}})", reason), count);
  describe(out, "admission_refusals_total", "counter", "Calls that there was no room for, by the limit.");
  for (const auto& [limit, count] : all.admission_refusals)
    sample(out, fmt::format(R"(admission_refusals_total{{limit="{}"}})", limit), count);
  counter(out, "forwarded_requests_total", "Requests passed on to another node.", all.forwarded_requests);
  counter(out, "guest_connections_total", "Connections made to guests.", all.guest_connections);
  counter(out, "guest_failures_total", "Requests that a guest failed to answer in full.", all.guest_failures);
  counter(out, "bytes_to_guests_total", "Body bytes relayed to guests.", all.bytes_to_guests);
  counter(out, "bytes_from_guests_total", "Body bytes relayed from guests.", all.bytes_from_guests);
  counter(out, "expirations_total", "Sandboxes ended or paused by a timeout.", all.expirations);
  counter(out, "unusable_state_files_total", "Failed attempts to load a state file.", all.unusable_state_files);
  render_egress(out, all);

  describe(out, "answer_seconds", "histogram", "From a request's head to the head of the guest's answer.");
  all.answer_time.render(out, "answer_seconds");
  describe(out, "launch_seconds", "histogram", "From calling the launcher to a sandbox that is ready.");
  all.launch_time.render(out, "launch_seconds");
  return out;
}

}  // namespace envd::bridge
