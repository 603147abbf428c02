// The visible sandboxes, indexed so that neither a list page nor a retried create scans all of them.
#pragma once

#include <map>
#include <tuple>

#include "bridge/lifecycle/sandbox.hpp"

namespace envd::bridge {

// An item's sort key in a list.
struct Place {
  Timestamp time;
  std::string id;
  auto operator<=>(const Place&) const = default;
};

class Listing {
 public:
  // Both are idempotent.
  void add(const SandboxPtr& sandbox);
  void remove(const Sandbox& sandbox);

  const std::map<Place, SandboxPtr>& by_start() const { return by_start_; }
  // The sandboxes created with this Idempotency-Key, oldest first.
  std::vector<SandboxPtr> made_with(const std::string& team, const std::string& key) const;

 private:
  std::map<Place, SandboxPtr> by_start_;
  std::map<std::tuple<std::string, std::string, Place>, SandboxPtr> by_key_;
};

}  // namespace envd::bridge
