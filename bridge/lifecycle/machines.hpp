// Whatever boots and controls guests. launcher/ adapts the operator's program to this.
#pragma once

#include <string>
#include <vector>

#include "base/task.hpp"
#include "bridge/lifecycle/record.hpp"

namespace envd::bridge {

struct Launched {
  std::string address;
  GuestSettings settings;
  MachineSize size;
  std::optional<bool> network_isolated;
};

struct GuestStatus {
  enum class State { running, paused, exited };

  State state = State::running;
  std::string address;  // if it has moved
  // Of one that has exited, where they are known.
  std::string reason;
  std::string console;
};

// What cannot be done is `unimplemented`, and has then changed nothing. Any other failure may have done all of its
// work, or part. No call may be cancelled.
class Machines {
 public:
  virtual ~Machines() = default;

  virtual Result<> check_present() const = 0;

  // From the snapshot that the record's intent names, else from its template.
  virtual Task<Result<Launched>> create(SandboxRecord record) = 0;
  // Succeeds however little of the guest exists.
  virtual Task<Result<>> kill(std::string sandbox_id) = 0;
  virtual Task<Result<>> pause(std::string sandbox_id) = 0;
  // Leaves the guest running, whatever its state, unless it has exited.
  virtual Task<Result<GuestStatus>> resume(std::string sandbox_id) = 0;
  virtual Task<Result<>> snapshot(std::string sandbox_id, std::string snapshot_id) = 0;
  // Succeeds however little of the snapshot exists.
  virtual Task<Result<>> forget_snapshot(std::string snapshot_id) = 0;
  // Changes nothing.
  virtual Task<Result<GuestStatus>> status(std::string sandbox_id) = 0;
  // Their ids and aliases.
  virtual Task<Result<std::vector<std::string>>> templates() = 0;
};

}  // namespace envd::bridge
