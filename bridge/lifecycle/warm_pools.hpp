// Pools of guests that are booted in advance.
//
// A pooled guest is a sandbox of the fleet that stays in State::starting. So it is in no list, and a restart kills it
// like any other interrupted start.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "bridge/lifecycle/fleet.hpp"

namespace envd::bridge {

// By the template's name.
using PoolSizes = std::map<std::string, std::size_t, std::less<>>;

class WarmPools {
 public:
  // Every `interval`, pooled guests that are unresponsive or whose template has changed are replaced.
  WarmPools(Fleet& fleet, FleetParts parts, Duration interval) : fleet_(fleet), parts_(parts), interval_(interval) {}

  // Call after Fleet::recover.
  void start(const PoolSizes& sizes);
  Task<> close();

  // As Fleet::create, but with a pooled guest if one fits.
  Task<Result<SandboxPtr>> create(SandboxRecord record, request::Create request);
  // The number of ready guests in each pool.
  PoolSizes ready() const;

 private:
  struct Pool {
    std::deque<SandboxPtr> guests;
    Event shrunk;
  };

  // Returns null unless the template's pool has a guest of the requested size.
  Pool* pool_for(const SandboxRecord& record);
  Task<> keep_full(std::string name, std::size_t size);
  Task<> replace_unhealthy_guests();
  void discard(Pool& pool, const SandboxPtr& guest, std::string_view reason);

  Fleet& fleet_;
  FleetParts parts_;
  Duration interval_;
  std::map<std::string, Pool, std::less<>> pools_;
  TaskGroup upkeep_;
};

}  // namespace envd::bridge
