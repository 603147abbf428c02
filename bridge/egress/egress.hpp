// Outbound traffic for all of the host's sandboxes. docs/network.md describes it.
#pragma once

#include <map>
#include <memory>

#include "bridge/egress/gateway.hpp"
#include "bridge/guest/registry.hpp"

namespace envd::egress {

class Egress final : bridge::Registry::Observer {
 public:
  // Reads the roots, and reads or makes the CA; it blocks. With no directory, the CA lasts as long as the process.
  static Result<std::unique_ptr<Egress>> open(Options options, const std::string& directory);

  // Gives each sandbox a gateway while it is there. Nothing may change the registry once this object is gone.
  void serve(bridge::Registry& registry, bridge::SandboxLogs& logs) {
    host_.logs = &logs;
    registry.observe(*this);
  }

  const bridge::GuestTrust& trust() const { return host_.trust; }
  Secrets& secrets() { return host_.secrets; }
  std::vector<Refusal> refusals_of(const std::string& sandbox_id) const;
  // Holds a sandbox's own proxy and resolvers to what the host allows.
  Task<Result<>> check_servers(Policy policy) const;

  // For a reload. What is open runs on meanwhile.
  void suspend() { set_suspended(true); }
  void resume() { set_suspended(false); }
  void keep_tunnels() {
    for (auto& [id, gateway] : gateways_) gateway.keep_tunnels();
  }
  std::vector<std::string> sandboxes_with_connections() const;
  Gateway& gateway_of(const std::string& sandbox_id) { return gateways_.at(sandbox_id); }

 private:
  void set_suspended(bool is_suspended);
  void added(const bridge::EndpointPtr& endpoint) override;
  void removed(const bridge::Endpoint& endpoint) override { gateways_.erase(endpoint.id()); }

  HostContext host_;
  std::map<std::string, Gateway> gateways_;
};

}  // namespace envd::egress
