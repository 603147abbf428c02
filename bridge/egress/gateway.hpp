// One sandbox's egress gateway. It keeps a stream open on which the sandbox's current guest announces connections and
// DNS queries, and serves each one. Root in the guest can forge announcements, so they are treated as untrusted.
#pragma once

#include "bridge/egress/context.hpp"
#include "bridge/guest/endpoint.hpp"

namespace envd::egress {

class Gateway {
 public:
  Gateway(HostContext& host, bridge::EndpointPtr endpoint);

  const std::vector<Refusal>& refusals() const { return sandbox_.audit.refusals(); }
  const std::string& saved_policy() const { return endpoint_->access().network.policy; }

  // After a reload: has the agent keep the guest's open tunnels, which the older process still serves.
  void keep_tunnels() { keeps_tunnels_ = endpoint_->guest() != nullptr; }
  // Connections and queries that were open when the host's egress was suspended.
  bool has_suspended_work() const { return suspended_work_.size() > 0; }
  Task<> until_suspended_work_ends() { return suspended_work_.until_empty(); }
  void cut_suspended_work() { suspended_work_.cancel(); }

 private:
  Task<> follow_policy();
  Task<> follow_guest();
  Task<> keep_serving(std::shared_ptr<bridge::Guest> guest);
  Task<Result<>> serve(std::shared_ptr<bridge::Guest> guest);

  bridge::EndpointPtr endpoint_;
  SandboxContext sandbox_;
  bool keeps_tunnels_ = false;
  TaskGroup suspended_work_;
  TaskGroup tasks_;
};

}  // namespace envd::egress
