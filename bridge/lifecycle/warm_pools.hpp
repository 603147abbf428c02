// Guests that are started before anyone asks for them.
//
// A pooled guest is a sandbox of the fleet that stays in State::starting. So it is in no list, and a restart kills it
// like any other start that was cut short.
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
  // Every `interval`, pooled guests that are silent or whose template has changed are replaced.
  WarmPools(Fleet& fleet, FleetParts parts, Duration interval) : fleet_(fleet), parts_(parts), interval_(interval) {}

  // After the fleet's recovery.
  void start(const PoolSizes& sizes);
  Task<> close();

  // As Fleet::create, but with a pooled guest if one fits.
  Task<Result<SandboxPtr>> create(SandboxRecord record, request::Create request);
  // How many each holds now.
  PoolSizes ready() const;

 private:
  struct Pool {
    std::deque<SandboxPtr> guests;
    Event shrunk;
  };

  // Null unless it has a guest that fits.
  Pool* pool_for(const SandboxRecord& record);
  Task<> keep_full(std::string name, std::size_t size);
  Task<> keep_sound();
  void discard(Pool& pool, const SandboxPtr& guest, std::string_view reason);

  Fleet& fleet_;
  FleetParts parts_;
  Duration interval_;
  std::map<std::string, Pool, std::less<>> pools_;
  TaskGroup upkeep_;
};

}  // namespace envd::bridge
