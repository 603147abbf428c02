// The sandboxes that callers can see, indexed so that neither a page nor a repeated create looks at all of them.
#pragma once

#include <map>
#include <tuple>

#include "bridge/lifecycle/sandbox.hpp"

namespace envd::bridge {

// An item's place in the order of a list.
struct Place {
  Timestamp time;
  std::string id;
  auto operator<=>(const Place&) const = default;
};

class Listing {
 public:
  // Both may be repeated.
  void add(const SandboxPtr& sandbox);
  void remove(const Sandbox& sandbox);

  const std::map<Place, SandboxPtr>& by_start() const { return by_start_; }
  // Those that calls with this Idempotency-Key have made, oldest first.
  std::vector<SandboxPtr> made_with(const std::string& team, const std::string& key) const;

 private:
  std::map<Place, SandboxPtr> by_start_;
  std::map<std::tuple<std::string, std::string, Place>, SandboxPtr> by_key_;
};

}  // namespace envd::bridge
