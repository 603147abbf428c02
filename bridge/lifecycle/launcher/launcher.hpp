// The operator's program that boots and controls guests. docs/launchers.md has the contract.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bridge/lifecycle/launcher/program.hpp"
#include "bridge/lifecycle/launcher/request_files.hpp"
#include "bridge/lifecycle/machines.hpp"

namespace envd::bridge {

// With no program, every call is `unimplemented`.
class Launcher final : public Machines {
 public:
  // `egress_ca` is empty without --egress.
  Launcher(std::string program, Duration limit, std::string egress_ca, BuiltTemplates& built)
      : program_(std::move(program)), limit_(limit), egress_ca_(std::move(egress_ca)), built_(built) {}

  // For start-up. Later calls wait for any launcher that a crashed bridge left running on the same sandbox or snapshot.
  Result<> recover(const std::string& state_directory, const std::string& shared_directory);

  Result<> check_present() const override;
  Task<bool> can_drop_memory() override;
  Task<Result<Launched>> create(SandboxRecord record) override;
  Task<Result<>> kill(std::string sandbox_id) override;
  Task<Result<>> pause(std::string sandbox_id, bool keep_memory) override;
  Task<Result<GuestStatus>> resume(SandboxRecord record) override;
  Task<Result<>> snapshot(std::string sandbox_id, std::string snapshot_id, bool keep_memory) override;
  Task<Result<>> share_snapshot(std::string snapshot_id) override;
  Task<Result<>> forget_snapshot(std::string snapshot_id) override;
  Task<Result<GuestStatus>> status(std::string sandbox_id) override;
  Task<Result<std::vector<TemplateInfo>>> templates() override;

 private:
  Task<Result<ProgramOutput>> run(std::string_view verb, std::string request, Duration limit, Task<> interruption);
  // Runs one verb, and parses the launcher's output into `answer`.
  Task<Result<>> call(std::string_view verb, const LauncherRequest& request, MessageRef answer,
                      BuildFiles* build = nullptr);
  Task<Result<>> call(std::string_view verb, LauncherRequest request);
  Task<> learn_capabilities();
  Task<Result<>> check_offered(std::string_view verb);

  std::string program_;
  std::string shared_directory_;  // empty outside a cluster
  Duration limit_;
  std::string egress_ca_;
  BuiltTemplates& built_;
  RequestFiles requests_;
  Mutex asking_;
  TimePoint next_asking_ = TimePoint::min();
  LauncherCapabilities capabilities_;  // asked for on the first use of an optional verb
};

}  // namespace envd::bridge
