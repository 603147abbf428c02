// Logs and counts each egress decision, and keeps one sandbox's latest refusals for its owner to read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"
#include "bridge/guest/endpoint.hpp"
#include "bridge/logs/sandbox_logs.hpp"

namespace envd::egress {

// Never contains a header, a body or a query string.
struct Decision {
  bool operator==(const Decision&) const = default;

  std::string_view kind;     // "connection", "query" or "request"
  std::string_view outcome;  // "allowed", "refused" or "failed"
  std::string destination;
  std::string request;  // the method and path
  std::string rule;
  std::string reason;
};

struct Refusal {
  Decision decision;
  Timestamp time;  // of the latest occurrence
  std::int64_t count = 1;
};

class Audit {
 public:
  Audit(const bridge::Endpoint& sandbox, bridge::SandboxLogs* logs) : sandbox_(sandbox), logs_(logs) {}

  void record(Decision decision);
  // Includes failures. Newest first.
  const std::vector<Refusal>& refusals() const { return refusals_; }

 private:
  const bridge::Endpoint& sandbox_;
  bridge::SandboxLogs* logs_;
  std::vector<Refusal> refusals_;
};

}  // namespace envd::egress
