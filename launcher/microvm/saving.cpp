#include "launcher/microvm/saving.hpp"

#include <sys/statvfs.h>

#include "launcher/files.hpp"
#include "launcher/microvm/image.hpp"
#include "launcher/remove_tree.hpp"
#include "launcher/state.hpp"

namespace envd::launcher {
namespace {

constexpr std::string_view paused_name = "paused";
constexpr std::string_view staged_name = "saving";
// Other guests write to the same disk, so a save must leave this much free.
constexpr std::int64_t spare_mb = 64;

// A guest of release 1.0.0 on vsock writes to an overlay that only its QEMU can reach.
Result<> check_disk_lasts(const Template& description) {
  if (description.disk.empty() || description.disk == path_in(description.directory, "disk")) return {};
  return fail(Code::unimplemented, "this guest's disk is temporary, so it cannot be kept without its memory");
}

Result<std::string> let_run(Vmm& vmm, const Template& description) {
  TRY(vmm.process().resume());
  return vmm.run(description);
}

Result<std::string> abandon_save(Vmm& vmm, const Template& description) {
  TRY_LET(address, let_run(vmm, description));
  TRY(remove_tree(path_in(vmm.directory(), staged_name)));
  return address;
}

Error after_abandoning(Vmm& vmm, const Template& description, const Error& error) {
  if (const auto running = abandon_save(vmm, description); !running) warn(running.error().message);
  return error;
}

Result<> save_as_paused(Vmm& vmm, const Template& description, bool keep_memory) {
  TRY_LET(staged, stage_save(vmm, description, keep_memory));
  TRY(sync_files_in(vmm.directory()));
  TRY_LET(sandboxes, sandboxes_directory());
  TRY(sync_path(sandboxes));
  return publish_image(staged, vmm.directory(), paused_name);
}

// The guest is about to write to its disk, which makes the saved memory inconsistent with it.
Result<> discard_memory(const std::string& paused) {
  for (const std::string_view file : {state_file, stream_file, ram_file}) TRY(unlink_file(path_in(paused, file)));
  return sync_path(paused);
}

Result<std::string> wake_from_disk(Vmm& vmm, const Template& description, bool keep_memory,
                                   std::string_view token_hash) {
  const std::string paused = path_in(vmm.directory(), paused_name);
  const std::string staged = path_in(vmm.directory(), staged_name);
  TRY(vmm.kill());
  TRY(remove_tree(staged));
  if (!keep_memory) TRY(discard_memory(paused));
  const bool restores = has_memory(paused);
  if (const Result<> started = restores ? vmm.load(description, paused) : vmm.boot(description, token_hash); !started) {
    TRY(vmm.kill());
    return restores ? started.error().with_context("the saved memory did not load (memory: false boots the disk alone)")
                    : started.error();
  }
  TRY(move_path(paused, staged));
  TRY(sync_path(vmm.directory()));
  return abandon_save(vmm, description);
}

}  // namespace

Result<> check_room(const Template& description) {
  struct statvfs disk{};
  if (::statvfs(description.directory.c_str(), &disk) < 0)
    return os_error(errno, "measure '{}'", description.directory);
  const auto free_mb = static_cast<std::int64_t>((disk.f_bavail * disk.f_frsize) >> 20);
  if (free_mb >= description.memory_mb + spare_mb) return {};
  return os_error(ENOSPC, "saving the guest needs {} MiB, and {} are free", description.memory_mb + spare_mb, free_mb);
}

Result<> check_outlives_vmm(const Vmm& vmm, const Template& description) {
  TRY(vmm.check_can_save(description));
  if (description.qemu_args.empty()) return {};
  return fail(Code::unimplemented, "what its qemuArgs add, such as a drive or a tap device, may not outlive QEMU");
}

bool is_paused_to_disk(const std::string& directory) { return exists(path_in(directory, paused_name)); }

Result<std::string> stage_save(Vmm& vmm, const Template& description, bool keep_memory) {
  std::string staged = path_in(vmm.directory(), staged_name);
  if (exists(staged)) TRY(abandon_save(vmm, description));
  if (keep_memory) TRY(check_room(description));
  TRY(make_directory(staged));
  TRY(keep_memory ? vmm.save(description, staged) : vmm.process().stop());
  return staged;
}

Result<> pause_guest(Vmm& vmm, bool keep_memory) {
  if (is_paused_to_disk(vmm.directory())) return vmm.kill();
  TRY_LET(description, Template::read(vmm.directory()));
  if (!keep_memory) TRY(check_disk_lasts(description));
  TRY(vmm.process().live_pid());
  if (keep_memory && (!check_outlives_vmm(vmm, description) || vmm.process().is_stopped())) return vmm.process().stop();

  const Result<> saved = save_as_paused(vmm, description, keep_memory);
  if (!saved && !is_paused_to_disk(vmm.directory())) return after_abandoning(vmm, description, saved.error());
  return vmm.kill();
}

Result<> snapshot_guest(Vmm& vmm, const std::string& snapshot_id, bool keep_memory) {
  TRY_LET(description, Template::read(vmm.directory()));
  TRY(keep_memory ? vmm.check_can_save(description) : check_disk_lasts(description));
  if (is_paused_to_disk(vmm.directory()) || vmm.process().is_stopped()) {
    return fail(Code::aborted, "sandbox {} is paused", base_name(vmm.directory()));
  }
  TRY(vmm.process().live_pid());
  TRY_LET(parent, snapshots_directory());
  if (exists(path_in(parent, snapshot_id)))
    return fail(Code::already_exists, "snapshot {} already exists", snapshot_id);
  TRY(make_private_directory(parent));

  const auto take = [&]() -> Result<> {
    TRY_LET(staged, stage_save(vmm, description, keep_memory));
    TRY(clone_image(description, staged));
    TRY(let_run(vmm, description));
    return publish_image(staged, parent, snapshot_id);
  };
  const Result<> taken = take();
  return taken ? taken : after_abandoning(vmm, description, taken.error());
}

Result<std::string> resume_guest(Vmm& vmm, bool keep_memory, std::string_view token_hash) {
  const bool is_on_disk = is_paused_to_disk(vmm.directory());
  const GuestStatus found = is_on_disk ? GuestStatus{GuestStatus::State::paused} : vmm.inspect();
  if (found.state == GuestStatus::State::exited) return Error(Code::not_found, found.reason);
  TRY_LET(description, Template::read(vmm.directory()));
  if (!is_on_disk) {
    if (keep_memory || found.state == GuestStatus::State::running) return abandon_save(vmm, description);
    TRY(check_disk_lasts(description));
    TRY(make_directory(path_in(vmm.directory(), paused_name)));
  }
  return wake_from_disk(vmm, description, keep_memory, token_hash);
}

}  // namespace envd::launcher
