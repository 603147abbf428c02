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

Result<std::string> snapshot_directory(Request& request) {
  TRY_LET(id, request.snapshot_id());
  TRY_LET(parent, snapshots_directory());
  return path_in(parent, id);
}

Result<Template> find_snapshot(Request& request) {
  TRY_LET(directory, snapshot_directory(request));
  TRY_LET(shared, request.shared_directory());
  if (!shared.empty()) TRY(import_snapshot(directory, shared));
  if (!exists(directory)) return fail(Code::not_found, "template or snapshot {} was not found", base_name(directory));
  return Template::load(directory);
}

Result<StartOptions> read_options(Request& request) {
  TRY_LET(token_hash, request.token_hash());
  TRY_LET(rotates_token, request.rotates_token());
  TRY_LET(certificate, request.egress_certificate());
  return StartOptions{token_hash, rotates_token, certificate};
}

void describe(JsonWriter& answer, const Vmm& vmm, const Started& guest) {
  const Template& description = guest.description;
  answer.member("address", guest.address).member("defaultUser", description.default_user);
  answer.member("defaultWorkdir", description.default_workdir).member("networkIsolated", vmm.is_isolated(description));
  write_map(answer, "envVars", description.env_vars);
  write_size(answer, description.size());
  if (!guest.previous_token.empty()) answer.member("previousAccessToken", guest.previous_token);
  if (!guest.build_id.empty()) answer.member("buildID", guest.build_id);
  if (description.warm) answer.member("hostname", base_name(vmm.directory()));
}

DirectoryAction killing(OpenVmm open) {
  return [open](const std::string& directory) { return open(directory)->kill(); };
}

}  // namespace

Result<> create(OpenVmm open, Request& request, JsonWriter& answer) {
  TRY_LET(options, read_options(request));
  const bool restores = request.names_snapshot();
  TRY_LET(source, restores ? find_snapshot(request) : Template::find(request));
  Size size = source.size();
  TRY(request.read_count("cpuCount", size.cpu_count));
  TRY(request.read_count("memoryMB", size.memory_mb));
  if (restores && !has_memory(source.directory)) {
    source.cpu_count = size.cpu_count;
    source.memory_mb = size.memory_mb;
  }

  const auto start = [&](const std::string& directory) -> Result<> {
    const std::unique_ptr<Vmm> vmm = open(directory);
    TRY_LET(guest, restores ? start_from_image(*vmm, source, options.token_hash)
                            : start_from_template(*vmm, source, size, options));
    describe(answer, *vmm, guest);
    return {};
  };
  return create_sandbox(request, start, killing(open));
}

Result<> kill(OpenVmm open, Request& request, JsonWriter&) {
  TRY(destroy_sandbox(request, killing(open)));
  sweep_bases();
  return {};
}

Result<> pause(OpenVmm open, Request& request, JsonWriter&) {
  TRY_LET(keep_memory, request.keeps_memory());
  TRY_LET(sandbox, lock_sandbox(request));
  return pause_guest(*open(sandbox.directory), keep_memory);
}

Result<> resume(OpenVmm open, Request& request, JsonWriter& answer) {
  TRY_LET(keep_memory, request.keeps_memory());
  TRY_LET(token_hash, request.token_hash());
  TRY_LET(sandbox, lock_sandbox(request));
  TRY_LET(address, resume_guest(*open(sandbox.directory), keep_memory, token_hash));
  answer.member("address", address);
  return {};
}

Result<> snapshot(OpenVmm open, Request& request, JsonWriter&) {
  TRY_LET(id, request.snapshot_id());
  TRY_LET(keep_memory, request.keeps_memory());
  TRY_LET(sandbox, lock_sandbox(request));
  return snapshot_guest(*open(sandbox.directory), id, keep_memory);
}

Result<> status(OpenVmm open, Request& request, JsonWriter& answer) {
  // This holds no lock, so a pause may end the VMM between two looks.
  return report_status(request, answer, [open](const std::string& directory) -> GuestStatus {
    if (is_paused_to_disk(directory)) return {GuestStatus::State::paused};
    GuestStatus found = open(directory)->inspect();
    if (is_paused_to_disk(directory)) return {GuestStatus::State::paused};
    return found;
  });
}

Result<> share_snapshot(Request& request, JsonWriter&) {
  TRY_LET(shared, request.shared_directory());
  if (shared.empty()) return fail(Code::invalid_argument, "sharedDirectory is required");
  TRY_LET(snapshot, find_snapshot(request));
  return export_snapshot(snapshot.directory, shared);
}

Result<> forget_snapshot(Request& request, JsonWriter&) {
  TRY_LET(directory, snapshot_directory(request));
  TRY_LET(shared, request.shared_directory());
  if (!shared.empty()) TRY(remove_shared_snapshot(directory, shared));
  TRY(remove_tree(directory));
  sweep_snapshot_copies();
  sweep_bases();
  return {};
}

Result<> export_disk(Request& request, JsonWriter&) {
  TRY_LET(snapshot, find_snapshot(request));
  TRY_LET(path, request.path());
  return write_raw_disk(snapshot, path);
}

Result<> templates(Request& request, JsonWriter& answer) {
  sweep_snapshot_copies();
  sweep_bases();
  return list_templates(request, answer);
}

}  // namespace envd::launcher::microvm
