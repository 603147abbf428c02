#pragma once

#include <string>

#include "agent/agent.hpp"
#include "guest/log_export.hpp"

namespace envd::agent {

// Tracks the sandbox's current identity in the metadata service: its ids, its log destination and its token's hash.
class Identity {
 public:
  explicit Identity(Agent& agent) : agent_(agent) {}

  // Polls in the background, until the service answers or a minute has passed.
  void refresh();
  // Queries the service now. If it is unreachable, exempts its address from NAT and retries once.
  Task<Result<guest::Metadata>> look_up();
  // Applies the result of `look_up`, once the caller has been authenticated as the host.
  void adopt(const guest::Metadata& metadata);

 private:
  Task<> poll();
  void take(const guest::Metadata& metadata);
  Task<> exempt_from_nat();
  Task<> publish();

  Agent& agent_;
  guest::LogExporter exporter_;
  bool unpublished_ = false;
  TaskGroup publishing_;
  TaskGroup nat_repair_;
  TaskGroup polling_;
};

}  // namespace envd::agent
