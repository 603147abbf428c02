// Outbound traffic for all of the host's sandboxes. docs/network.md describes it.
#pragma once

#include <map>
#include <memory>

#include "bridge/egress/gateway.hpp"
#include "bridge/guest/registry.hpp"

namespace envd::egress {

class Egress final : bridge::Registry::Observer {
 public:
  // Reads the root certificates, and reads or creates the CA. Blocks. With no directory, the CA is kept only in memory.
  static Result<std::unique_ptr<Egress>> open(Options options, const std::string& directory);

  // Keeps a Gateway for each sandbox in the registry. The registry must not change once this object is destroyed.
  void serve(bridge::Registry& registry, bridge::SandboxLogs& logs) {
    host_.logs = &logs;
    registry.observe(*this);
  }

  const bridge::GuestTrust& trust() const { return host_.trust; }
  Secrets& secrets() { return host_.secrets; }
  std::vector<Refusal> refusals_of(const std::string& sandbox_id) const;
  // Checks a sandbox's own proxy and DNS servers against what the host allows.
  Task<Result<>> check_servers(Policy policy) const;

  // For a reload: stops accepting new connections and queries. Open ones continue.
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
