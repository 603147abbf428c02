// The interface for booting and controlling guests. launcher/ implements it with the operator's program.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/event.hpp"
#include "base/task.hpp"
#include "bridge/lifecycle/record.hpp"

namespace envd::bridge {

struct TemplateInfo {
  std::vector<std::string> names;  // its id, and then its aliases
  std::string build_id;
  MachineSize size;
  std::string directory;  // if the launcher reports it
  Timestamp built_at;
  bool is_hand_made = true;
};

// The files of a template that the bridge has built. They are not deleted while this object is held.
struct BuildFiles {
  // Aborts any launch from these files, which could otherwise wait minutes for the ready command.
  void abandon() {
    is_abandoned = true;
    abandoned.notify();
  }
  Task<> until_abandoned() {
    while (!is_abandoned) co_await abandoned.wait();
  }

  std::string build_id;
  std::string directory;
  bool is_abandoned = false;
  Event abandoned;
};

// Templates that the bridge built. The launcher does not know them, so it is given their directory. Their names shadow
// the launcher's own.
class BuiltTemplates {
 public:
  virtual ~BuiltTemplates() = default;

  // Returns null if the launcher should resolve the name.
  virtual Result<std::shared_ptr<BuildFiles>> locate(std::string_view reference, std::string_view team) = 0;
  // Lists them under the names that the operator would use.
  virtual std::vector<TemplateInfo> list() const = 0;
};

// How long a built template's start and ready commands may take.
inline constexpr std::chrono::seconds build_ready_timeout = 10min;

// An unsupported call fails as `unimplemented`, and changes nothing. After any other failure, some or all of the work
// may have been done. No call may be cancelled.
class Machines {
 public:
  virtual ~Machines() = default;

  virtual Result<> check_present() const = 0;
  // Whether the calls below support `keep_memory = false`.
  virtual Task<bool> can_drop_memory() = 0;

  // Boots a guest from the snapshot that the record's intent names, or else from its template.
  virtual Task<Result<Launched>> create(SandboxRecord record) = 0;
  // Succeeds even if the guest is partly created or already gone.
  virtual Task<Result<>> kill(std::string sandbox_id) = 0;
  virtual Task<Result<>> pause(std::string sandbox_id, bool keep_memory) = 0;
  // Leaves the guest running, whatever its state, unless it has exited.
  virtual Task<Result<GuestStatus>> resume(SandboxRecord record) = 0;
  virtual Task<Result<>> snapshot(std::string sandbox_id, std::string snapshot_id, bool keep_memory) = 0;
  // Makes the snapshot restorable on other nodes.
  virtual Task<Result<>> share_snapshot(std::string snapshot_id) = 0;
  // Succeeds even if the snapshot is incomplete or already gone.
  virtual Task<Result<>> forget_snapshot(std::string snapshot_id) = 0;
  // Changes nothing.
  virtual Task<Result<GuestStatus>> status(std::string sandbox_id) = 0;
  // If several templates share a name, the first one wins.
  virtual Task<Result<std::vector<TemplateInfo>>> templates() = 0;
};

inline const TemplateInfo* named(const std::vector<TemplateInfo>& templates, std::string_view name) {
  for (const TemplateInfo& info : templates) {
    if (std::ranges::find(info.names, name) != info.names.end()) return &info;
  }
  return nullptr;
}

}  // namespace envd::bridge
