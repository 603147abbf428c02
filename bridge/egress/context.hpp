// State that the egress components share, per host and per sandbox.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "bridge/egress/audit.hpp"
#include "bridge/egress/budget.hpp"
#include "bridge/egress/dialer.hpp"
#include "bridge/egress/known_names.hpp"
#include "bridge/egress/policy/decide.hpp"
#include "bridge/egress/secrets.hpp"
#include "bridge/egress/worker_process.hpp"
#include "bridge/guest/egress_setup.hpp"
#include "bridge/tls/authority.hpp"

namespace envd::egress {

struct Options {
  bool enabled = false;
  Bounds bounds;
  std::optional<UpstreamProxy> proxy;
  bool proxy_resolves = false;  // the proxy resolves names, so the host cannot check their addresses
};

struct HostContext {
  Options options;
  bridge::Authority authority;
  bridge::GuestTrust trust;
  std::string roots_file;
  Secrets secrets;
  bridge::SandboxLogs* logs = nullptr;
  // Open connections and DNS queries of all sandboxes. Limited, to leave file descriptors for the rest of the bridge.
  std::size_t open_jobs = 0;
  std::size_t max_jobs = 0;
  bool is_suspended = false;  // during a reload: no new work is accepted from guests
  Event suspension_changed;
};

struct SandboxContext {
  SandboxContext(HostContext& of, const bridge::Endpoint& sandbox)
      : host(of), team(sandbox.team), audit(sandbox, of.logs), worker(sandbox.id(), of.roots_file) {}

  const Bounds& bounds() const { return host.options.bounds; }
  // The sandbox's own DNS servers. With --egress-only none is trusted: it could map an allowed name to any address.
  std::vector<Ipv4> trusted_dns_servers() const {
    return bounds().ceiling ? std::vector<Ipv4>() : policy.dns_servers.value_or(std::vector<Ipv4>());
  }

  HostContext& host;
  std::string team;  // whose secrets it may use
  Policy policy;     // may be replaced at any co_await
  Event policy_changed;
  KnownNames names;
  Audit audit;
  Budget budget;
  WorkerProcess worker;
  std::map<std::string, std::pair<std::string, TimePoint>> identities;  // by host, with when each is to be renewed
};

}  // namespace envd::egress
