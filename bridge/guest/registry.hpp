#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "bridge/guest/endpoint.hpp"
#include "rpc/signature.hpp"

namespace envd::bridge {

// An id must fit a DNS label, with a port in front.
Result<> check_sandbox_id(std::string_view id);

// The sandboxes that are running or paused, by id.
class Registry {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void added(const EndpointPtr& endpoint) = 0;
    virtual void removed(const Endpoint& endpoint) = 0;
  };

  // Null if there is none.
  EndpointPtr find(std::string_view id) const;
  EndpointPtr find_signer(const SignedUrl& url) const;

  // Both are idempotent.
  void add(const EndpointPtr& endpoint);
  void remove(const Endpoint& endpoint);
  void observe(Observer& observer) { observers_.push_back(&observer); }

 private:
  std::map<std::string, EndpointPtr, std::less<>> endpoints_;
  std::vector<Observer*> observers_;
};

}  // namespace envd::bridge
