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
  std::string previous_token;  // that the agent holds, if the launcher has already worked with it
  std::string hostname;
  std::string build_id;
};

struct TemplateInfo {
  std::vector<std::string> names;  // its id and aliases
  std::string build_id;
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
  // Whether the calls below heed a `keep_memory` that is false.
  virtual Task<bool> can_drop_memory() = 0;

  // From the snapshot that the record's intent names, else from its template.
  virtual Task<Result<Launched>> create(SandboxRecord record) = 0;
  // Succeeds however little of the guest exists.
  virtual Task<Result<>> kill(std::string sandbox_id) = 0;
  virtual Task<Result<>> pause(std::string sandbox_id, bool keep_memory) = 0;
  // Leaves the guest running, whatever its state, unless it has exited.
  virtual Task<Result<GuestStatus>> resume(SandboxRecord record) = 0;
  virtual Task<Result<>> snapshot(std::string sandbox_id, std::string snapshot_id, bool keep_memory) = 0;
  // Succeeds however little of the snapshot exists.
  virtual Task<Result<>> forget_snapshot(std::string snapshot_id) = 0;
  // Changes nothing.
  virtual Task<Result<GuestStatus>> status(std::string sandbox_id) = 0;
  virtual Task<Result<std::vector<TemplateInfo>>> templates() = 0;
};

}  // namespace envd::bridge
