#pragma once

#include <string>

#include "agent/agent.hpp"
#include "guest/log_export.hpp"

namespace envd::agent {

// Follows the metadata service, which says which sandbox this is now: its ids, where its log goes, and its token's
// hash.
class Identity {
 public:
  explicit Identity(Agent& agent) : agent_(agent) {}

  // Asks in the background, until the service answers or a minute has passed.
  void refresh();
  // Asks now. If the service is out of reach, mends the route to it and asks once more.
  Task<Result<guest::Metadata>> look_up();
  // Takes up what a look-up gave, once its caller has proved to be the host.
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
  TaskGroup mending_;
  TaskGroup polling_;
};

}  // namespace envd::agent
