// The operator's program that boots and controls guests. docs/launchers.md has the contract.
#pragma once

#include <string>
#include <string_view>

#include "base/task.hpp"
#include "bridge/api/json.hpp"
#include "bridge/api/request_files.hpp"
#include "bridge/record.hpp"

namespace envd::bridge {

struct Launched {
  std::string address;
  GuestSettings settings;
  MachineSize size;
};

// Errors carry the HTTP status that the program asked for. With no program, every call is `unimplemented`.
class Launcher {
 public:
  Launcher(std::string program, Duration limit) : program_(std::move(program)), limit_(limit) {}

  // For start-up. Calls then wait for those on the same sandbox or snapshot that a crashed bridge has left running.
  Result<> recover(const std::string& state_directory);
  Result<> check_present() const;

  // From the snapshot if one is named, else from the record's template. A size in the record is a wish.
  Task<Result<Launched>> create(const SandboxRecord& record, std::string_view snapshot_id) const;
  Task<Result<>> kill(std::string_view sandbox_id) const;
  Task<Result<>> pause(std::string_view sandbox_id) const;
  // Gives the guest's new address, or nothing if it is the same.
  Task<Result<std::string>> resume(std::string_view sandbox_id) const;
  Task<Result<>> snapshot(std::string_view sandbox_id, std::string_view snapshot_id) const;
  Task<Result<>> forget_snapshot(std::string_view snapshot_id) const;

 private:
  Task<Result<JsonObject>> call(std::string_view verb, std::string_view subject, std::string request) const;

  std::string program_;
  Duration limit_;
  mutable RequestFiles requests_;
};

}  // namespace envd::bridge
