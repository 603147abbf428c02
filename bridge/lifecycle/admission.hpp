// Whether there is room for more: within a team's limits, and on this host.
//
// Every refusal is a 429 that names its limit. One by the host is `resource_exhausted`, and another node may have room.
// One by a team's limit is `permission_denied`, and holds on every node.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "bridge/guest/throttle.hpp"
#include "bridge/shared/file_lock.hpp"
#include "bridge/teams/team.hpp"

namespace envd::bridge {

struct HostLimits {
  std::size_t sandboxes = 4096;
  std::size_t memory = 0;                  // of all running guests together, in bytes; 0 is no limit
  std::optional<std::size_t> free_memory;  // a twentieth of the host's, unless given
  std::size_t free_disk = 64 << 20;
  std::size_t launches = 16;
  std::size_t queued_launches = 256;
};

// What a team has besides this host's sandboxes.
struct UsedElsewhere {
  Resources resources;
  std::optional<FileLock> lock;  // keeps other nodes from admitting for the team meanwhile
};

class Admission {
 public:
  // Counts for its team and for the host for as long as it lives. It must not outlive the Admission.
  class Reservation {
   public:
    Reservation() = default;
    Reservation(Admission& admission, std::string team, Resources resources);
    Reservation(Reservation&& other) noexcept { swap(other); }
    Reservation& operator=(Reservation other) noexcept {
      swap(other);
      return *this;
    }
    ~Reservation();

    const Resources& resources() const { return resources_; }

   private:
    void swap(Reservation& other) noexcept;

    Admission* admission_ = nullptr;
    std::string team_;
    Resources resources_;
  };

  // `state_directory` may be empty, and is on the disk whose free space is watched.
  Admission(HostLimits limits, std::string state_directory);

  // Until these are set, no team has a limit.
  std::function<Resources(const std::string& team)> limits_of = [](const std::string&) { return no_limits; };
  std::function<Task<Result<UsedElsewhere>>(std::string team)> count_elsewhere;
  bool is_draining = false;

  const HostLimits& limits() const { return limits_; }
  Resources used() const { return total_; }
  Resources used_by(const std::string& team) const;

  // The host's state as it is now, whatever the size of the sandbox.
  Result<> check_takes_creates() const;
  Result<> check_free_memory() const;
  // Memory and disk.
  Result<> check_free_space() const;
  Result<> check_host(Resources more) const;

  // Reserves `wanted`, to take the place of `held`. Only what grows is checked.
  Task<Result<Reservation>> admit(std::string team, Resources wanted, Resources held = {});
  // The same with no check of the host's limits, as for a guest that it holds already in a pool.
  Task<Result<Reservation>> admit_within_team(std::string team, Resources wanted);

  // Launches take turns. Fails at once if too many wait.
  Task<Result<Throttle::Slot>> wait_to_launch();

 private:
  Task<Result<Reservation>> reserve(std::string team, Resources wanted, Resources for_team, Resources for_host);

  HostLimits limits_;
  std::string state_directory_;
  Resources total_;
  std::map<std::string, Resources> by_team_;
  std::map<std::string, Mutex> turns_;  // of teams with limits
  Throttle launches_;
  std::size_t waiting_ = 0;
};

}  // namespace envd::bridge
