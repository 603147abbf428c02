// A log line and a count for each decision, and one sandbox's latest refusals for its owner to read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"

namespace envd::egress {

// No header, body or query string is ever in it.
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
  Timestamp time;  // of the last one like it
  std::int64_t count = 1;
};

class Audit {
 public:
  explicit Audit(std::string sandbox_id) : sandbox_id_(std::move(sandbox_id)) {}

  void record(Decision decision);
  // With failures. Newest first.
  const std::vector<Refusal>& refusals() const { return refusals_; }

 private:
  std::string sandbox_id_;
  std::vector<Refusal> refusals_;
};

}  // namespace envd::egress
