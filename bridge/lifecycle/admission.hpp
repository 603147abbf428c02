// Admission control: checks a request against its team's limits and this host's capacity.
//
// Every refusal is a 429 that names its limit. A host limit gives `resource_exhausted`, and another node may have
// capacity. A team limit gives `permission_denied`, and applies on every node.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "bridge/guest/throttle.hpp"
#include "bridge/shared/file_lock.hpp"
#include "bridge/teams/team.hpp"

namespace envd::bridge {

// The HTTP status of every refusal for lack of room.
inline constexpr int too_many_requests = 429;

struct HostLimits {
  std::size_t sandboxes = 4096;
  std::size_t memory = 0;                  // of all running guests together, in bytes; 0 is no limit
  std::optional<std::size_t> free_memory;  // a twentieth of the host's, unless given
  std::size_t free_disk = 64 << 20;
  std::size_t launches = 16;
  std::size_t queued_launches = 256;
};

// A team's usage other than its sandboxes on this host.
struct UsedElsewhere {
  Resources resources;
  std::optional<FileLock> lock;  // keeps other nodes from admitting for the team meanwhile
};

class Admission {
 public:
  // Counts against its team's and the host's limits until destroyed. It must not outlive the Admission.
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

  // These check the host's current state, independent of the sandbox's size.
  Result<> check_takes_creates() const;
  Result<> check_free_memory() const;
  // Checks both free memory and free disk.
  Result<> check_free_space() const;
  Result<> check_host(Resources more) const;

  // Reserves `wanted`, to replace a reservation of `held`. Only the increase is checked.
  Task<Result<Reservation>> admit(std::string team, Resources wanted, Resources held = {});
  // Like `admit`, but skips the host's limits, as for a pooled guest that the host already counts.
  Task<Result<Reservation>> admit_within_team(std::string team, Resources wanted);

  // Waits for a launch slot. Fails at once if the queue is full.
  Task<Result<Throttle::Slot>> wait_to_launch();

 private:
  Task<Result<Reservation>> reserve(std::string team, Resources wanted, Resources for_team, Resources for_host);

  HostLimits limits_;
  std::string state_directory_;
  Resources total_;
  std::map<std::string, Resources> by_team_;
  std::map<std::string, Mutex> turns_;  // serializes admission for each team with limits
  Throttle launches_;
  std::size_t waiting_ = 0;
};

}  // namespace envd::bridge
