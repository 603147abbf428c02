// Proxies sandbox traffic: authorizes each request, and reports errors when a guest cannot be reached.
#pragma once

#include <functional>
#include <string>

#include "bridge/guest/registry.hpp"
#include "bridge/proxy/routing.hpp"
#include "bridge/teams/keys.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge {

// A request that has been let through to a guest.
struct ProxiedRequest {
  const Endpoint& sandbox;
  Endpoint::Caller caller;
  bool is_visit;  // an unauthenticated request to a public port, aborted if the port becomes private
};

struct ProxyOptions {
  std::string domain;
  bool encrypted = false;
  std::size_t connections_per_sandbox = 0;
  bool visits_are_use = false;  // whether traffic to a public port keeps an idle sandbox alive
  // Resumes a paused sandbox that has auto-resume enabled.
  std::function<Task<Result<>>(std::string id)> wake;
  // Runs alongside each request that has reached a guest, and never returns.
  std::function<Task<>(const ProxiedRequest&, Link&)> run_alongside = [](const ProxiedRequest&, Link&) {
    return forever();
  };
};

// Sends an error in the form that SDKs expect for sandbox traffic, or aborts a response that has already begun.
void refuse(http::Exchange& exchange, const Destination& destination, int status, std::string_view message);

class Proxy {
 public:
  // `keys` is used only to strip API keys from requests to guests.
  Proxy(const Registry& registry, const Keys& keys, ProxyOptions options)
      : registry_(registry), keys_(keys), options_(std::move(options)) {}

  // Returns nullopt if the request is not sandbox traffic.
  Result<std::optional<Destination>> destination_of(const http::RequestHead& request) const;
  Task<> serve(http::Exchange& exchange, const Destination& destination) const;

 private:
  Endpoint::Caller classify(bool authenticated, bool visiting) const;
  Task<Result<>> pass_on(http::Exchange& exchange, const Destination& destination, const ProxiedRequest& passage,
                         Guest& guest) const;

  const Registry& registry_;
  const Keys& keys_;
  ProxyOptions options_;
};

}  // namespace envd::bridge
