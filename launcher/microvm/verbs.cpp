#include "launcher/microvm/verbs.hpp"

#include "launcher/files.hpp"
#include "launcher/microvm/base.hpp"
#include "launcher/microvm/image.hpp"
#include "launcher/microvm/saving.hpp"
#include "launcher/microvm/shared_snapshots.hpp"
#include "launcher/microvm/start.hpp"
#include "launcher/remove_tree.hpp"
#include "launcher/state.hpp"

namespace envd::launcher::microvm {
namespace {

Result<std::string> snapshot_directory(const Request& request) {
  TRY_LET(id, request.checked_snapshot_id());
  TRY_LET(parent, snapshots_directory());
  return path_in(parent, id);
}

Result<Template> find_snapshot(const Request& request) {
  TRY_LET(directory, snapshot_directory(request));
  const std::string& shared = request.shared_directory;
  if (!shared.empty()) TRY(import_snapshot(directory, shared));
  if (!exists(directory)) return fail(Code::not_found, "template or snapshot {} was not found", base_name(directory));
  return Template::load(directory);
}

Launched answer_for(const Vmm& vmm, const Started& guest) {
  const Template& description = guest.description;
  return {.address = guest.address,
          .settings = {description.env_vars, description.default_user, description.default_workdir},
          .size = description.size(),
          .network_isolated = vmm.is_isolated(description),
          .previous_token = guest.previous_token,
          .hostname = std::string(description.warm ? base_name(vmm.directory()) : ""),
          .build_id = guest.build_id};
}

DirectoryAction killing(OpenVmm open) {
  return [open](const std::string& directory) { return open(directory)->kill(); };
}

}  // namespace

Result<Launched> create(OpenVmm open, const Request& request) {
  const StartOptions options{request.token_sha512, request.rotates_token, request.egress_certificate};
  const bool restores = !request.snapshot_id.empty();
  TRY_LET(source, restores ? find_snapshot(request) : Template::find(request));
  MachineSize size = source.size();
  if (request.cpu_count > 0) size.cpu_count = request.cpu_count;
  if (request.memory_mb > 0) size.memory_mb = request.memory_mb;
  if (restores && !has_memory(source.directory)) {
    source.cpu_count = size.cpu_count;
    source.memory_mb = size.memory_mb;
  }

  Launched launched;
  const auto start = [&](const std::string& directory) -> Result<> {
    const std::unique_ptr<Vmm> vmm = open(directory);
    TRY_LET(guest, restores ? start_from_image(*vmm, source, options.token_hash)
                            : start_from_template(*vmm, source, size, options));
    launched = answer_for(*vmm, guest);
    return {};
  };
  TRY(create_sandbox(request, start, killing(open)));
  return launched;
}

Result<> kill(OpenVmm open, const Request& request) {
  TRY(destroy_sandbox(request, killing(open)));
  sweep_bases();
  return {};
}

Result<> pause(OpenVmm open, const Request& request) {
  const bool keep_memory = request.keeps_memory();
  TRY_LET(sandbox, lock_sandbox(request));
  return pause_guest(*open(sandbox.directory), keep_memory);
}

Result<Resumed> resume(OpenVmm open, const Request& request) {
  const bool keep_memory = request.keeps_memory();
  const std::string& token_hash = request.token_sha512;
  TRY_LET(sandbox, lock_sandbox(request));
  TRY_LET(address, resume_guest(*open(sandbox.directory), keep_memory, token_hash));
  return Resumed{address};
}

Result<> snapshot(OpenVmm open, const Request& request) {
  TRY_LET(id, request.checked_snapshot_id());
  const bool keep_memory = request.keeps_memory();
  TRY_LET(sandbox, lock_sandbox(request));
  return snapshot_guest(*open(sandbox.directory), id, keep_memory);
}

Result<GuestStatus> status(OpenVmm open, const Request& request) {
  // This holds no lock, so a pause may end the VMM between the checks. Hence the second check.
  return report_status(request, [open](const std::string& directory) -> GuestStatus {
    if (is_paused_to_disk(directory)) return {GuestStatus::State::paused};
    GuestStatus found = open(directory)->inspect();
    if (is_paused_to_disk(directory)) return {GuestStatus::State::paused};
    return found;
  });
}

Result<> share_snapshot(const Request& request) {
  const std::string& shared = request.shared_directory;
  if (shared.empty()) return fail(Code::invalid_argument, "sharedDirectory is required");
  TRY_LET(snapshot, find_snapshot(request));
  return export_snapshot(snapshot.directory, shared);
}

Result<> forget_snapshot(const Request& request) {
  TRY_LET(directory, snapshot_directory(request));
  const std::string& shared = request.shared_directory;
  if (!shared.empty()) TRY(remove_shared_snapshot(directory, shared));
  TRY(remove_tree(directory));
  sweep_snapshot_copies();
  sweep_bases();
  return {};
}

Result<> export_disk(const Request& request) {
  TRY_LET(snapshot, find_snapshot(request));
  TRY_LET(path, request.checked_path());
  return write_raw_disk(snapshot, path);
}

Result<ListedTemplates> templates(const Request&) {
  sweep_snapshot_copies();
  sweep_bases();
  return list_templates();
}

}  // namespace envd::launcher::microvm
