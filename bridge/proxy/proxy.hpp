// Sandbox traffic: who may pass, and what a caller is told when a guest cannot be reached.
#pragma once

#include <functional>
#include <string>

#include "bridge/guest/registry.hpp"
#include "bridge/proxy/routing.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge {

struct ProxyOptions {
  std::string domain;
  std::string api_key;  // only so that it can be kept from guests
  bool encrypted = false;
  std::size_t connections_per_sandbox = 0;
  bool visits_are_use = false;  // whether traffic to a public port keeps an idle sandbox alive
  // Resumes a paused sandbox that asked to be woken by traffic.
  std::function<Task<Result<>>(std::string id)> wake;
};

class Proxy {
 public:
  Proxy(const Registry& registry, ProxyOptions options) : registry_(registry), options_(std::move(options)) {}

  // Nothing if the request is not sandbox traffic.
  Result<std::optional<Destination>> destination_of(const http::RequestHead& request) const;
  Task<> serve(http::Exchange& exchange, const Destination& destination) const;

 private:
  Endpoint::Caller classify(bool authenticated, bool visiting) const;
  Task<Result<>> pass_on(http::Exchange& exchange, const Destination& destination, const Access& access,
                         Guest& guest) const;

  const Registry& registry_;
  ProxyOptions options_;
};

}  // namespace envd::bridge
