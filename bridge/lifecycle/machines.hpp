// Whatever boots and controls guests. launcher/ adapts the operator's program to this.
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
  std::string directory;  // where the launcher tells
  Timestamp built_at;
  bool is_hand_made = true;
};

// The files of a template that the bridge has built. They stay for as long as this is held.
struct BuildFiles {
  // Cuts short any launch from them, which could otherwise wait minutes for the ready command.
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

// The launcher does not know these, and is given the directory. Their names hide the launcher's own.
class BuiltTemplates {
 public:
  virtual ~BuiltTemplates() = default;

  // Null if the name is left to the launcher.
  virtual Result<std::shared_ptr<BuildFiles>> locate(std::string_view reference, std::string_view team) = 0;
  // By the operator's names for them.
  virtual std::vector<TemplateInfo> list() const = 0;
};

// How long a built template's start and ready commands may take.
inline constexpr std::chrono::seconds build_ready_timeout = 10min;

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
  // Lets other nodes restore it.
  virtual Task<Result<>> share_snapshot(std::string snapshot_id) = 0;
  // Succeeds however little of the snapshot exists.
  virtual Task<Result<>> forget_snapshot(std::string snapshot_id) = 0;
  // Changes nothing.
  virtual Task<Result<GuestStatus>> status(std::string sandbox_id) = 0;
  // The first that has a name is the one that it means.
  virtual Task<Result<std::vector<TemplateInfo>>> templates() = 0;
};

inline const TemplateInfo* named(const std::vector<TemplateInfo>& templates, std::string_view name) {
  for (const TemplateInfo& info : templates) {
    if (std::ranges::find(info.names, name) != info.names.end()) return &info;
  }
  return nullptr;
}

}  // namespace envd::bridge
