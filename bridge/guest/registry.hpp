#pragma once

#include <map>
#include <string>
#include <string_view>

#include "bridge/guest/endpoint.hpp"
#include "rpc/signature.hpp"

namespace envd::bridge {

// An id must fit a DNS label, with a port in front.
Result<> check_sandbox_id(std::string_view id);

// The sandboxes that are running or paused, by id.
class Registry {
 public:
  // Null if there is none.
  EndpointPtr find(std::string_view id) const;
  EndpointPtr find_signer(const SignedUrl& url) const;

  void add(const EndpointPtr& endpoint) { endpoints_[endpoint->id()] = endpoint; }
  void remove(const Endpoint& endpoint) { endpoints_.erase(endpoint.id()); }

 private:
  std::map<std::string, EndpointPtr, std::less<>> endpoints_;
};

}  // namespace envd::bridge
