#include "launcher/qemu/qemu.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

#include "base/text.hpp"
#include "launcher/files.hpp"
#include "launcher/qemu/boot.hpp"
#include "launcher/qemu/command_line.hpp"
#include "launcher/qemu/migration.hpp"
#include "launcher/remove_tree.hpp"
#include "launcher/state.hpp"
#include "launcher/unix_socket.hpp"

namespace envd::launcher {
namespace qemu {
namespace {

constexpr std::string_view memory_file = "memory";
// Inside the sandbox, so that an unfinished snapshot is removed with it.
constexpr std::string_view staged_snapshot = "snapshot";

Result<std::string> snapshot_directory(Request& request) {
  TRY_LET(id, request.snapshot_id());
  TRY_LET(parent, snapshots_directory());
  return path_in(parent, id);
}

Result<Qmp> open_qmp(const std::string& directory) {
  TRY_LET(socket, connect_to(path_in(directory, qmp_socket)));
  return Qmp::negotiate(std::move(socket));
}

Result<BootPlan> plan_boot(Request& request) {
  TRY_LET(token_hash, request.token_hash());
  if (!request.names_snapshot()) {
    TRY_LET(found, Template::find(request));
    return BootPlan{std::move(found), token_hash};
  }
  TRY_LET(source, snapshot_directory(request));
  if (!exists(source)) return fail(Code::not_found, "template or snapshot {} was not found", base_name(source));
  TRY_LET(saved, Template::load(source));
  return BootPlan{std::move(saved), token_hash, path_in(source, memory_file)};
}

// Whether none of the operator's own options can give the guest a network.
bool is_isolated(const Template& description) {
  return std::ranges::none_of(description.qemu_args, [](std::string_view word) {
    const bool is_option = word.starts_with('-');
    word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
    return contains(word, "vfio") ||
           (is_option && (word == "netdev" || word == "nic" || word == "net" || word == "readconfig" || word == "set"));
  });
}

Result<> create(Request& request, JsonWriter& answer) {
  TRY_LET(plan, plan_boot(request));
  Template& description = plan.description;
  const auto start = [&](const std::string& directory) -> Result<> {
    if (description.uses_vsock()) {
      TRY(description.save(directory));
    } else {
      TRY_LET(copy, description.copy_to(directory));
      description = std::move(copy);
    }
    TRY_LET(address, boot(directory, plan));
    answer.member("address", address).member("defaultUser", description.default_user);
    answer.member("defaultWorkdir", description.default_workdir).member("networkIsolated", is_isolated(description));
    write_map(answer, "envVars", description.env_vars);
    write_size(answer, description.size());
    return {};
  };
  return create_sandbox(request, start, kill_guest);
}

Result<> kill(Request& request, JsonWriter&) { return destroy_sandbox(request, kill_guest); }

// Not QMP's `stop`, which also stops the vsock device's queues under the guest's open streams.
Result<> pause(Request& request, JsonWriter&) {
  TRY_LET(sandbox, lock_sandbox(request));
  return qemu_in(sandbox.directory).stop();
}

Result<> resume(Request& request, JsonWriter&) {
  TRY_LET(sandbox, lock_sandbox(request));
  const GuestStatus found = inspect(sandbox.directory);
  if (found.state == GuestStatus::State::exited) return Error(Code::not_found, found.reason);
  const Daemon qemu = qemu_in(sandbox.directory);
  const auto pid = qemu.live_pid();
  if (!pid) return pid.error().with_code(Code::not_found);
  if (::kill(*pid, SIGCONT) < 0) return os_error(errno, "resume qemu");

  const std::string staged = path_in(sandbox.directory, staged_snapshot);
  if (!exists(staged)) return {};
  // A snapshot was cut short, with the guest stopped.
  TRY_LET(qmp, open_qmp(sandbox.directory));
  TRY(run_after_save(qemu, qmp));
  return remove_tree(staged);
}

Result<> save_guest(const std::string& directory, const Template& description, const std::string& into) {
  const Daemon qemu = qemu_in(directory);
  TRY_LET(qmp, open_qmp(directory));
  TRY(qmp.call("stop"));
  const Result<> saved = save_memory(qemu, qmp, path_in(into, memory_file));
  const Result<Template> copied = saved ? description.copy_to(into) : saved.error();
  Result<> running = run_after_save(qemu, qmp);
  return copied ? std::move(running) : copied.error();
}

Result<> snapshot(Request& request, JsonWriter&) {
  TRY_LET(target, snapshot_directory(request));
  TRY_LET(sandbox, lock_sandbox(request));
  TRY_LET(description, Template::load(sandbox.directory));
  if (description.uses_vsock()) {
    return fail(Code::unimplemented,
                R"(QEMU cannot save its vsock device; snapshots need a template with transport "tcp")");
  }
  const Daemon qemu = qemu_in(sandbox.directory);
  TRY(qemu.live_pid());
  if (qemu.is_stopped()) return fail(Code::aborted, "sandbox {} is paused", base_name(sandbox.directory));
  if (exists(target)) return fail(Code::already_exists, "snapshot {} already exists", base_name(target));

  TRY_LET(parent, snapshots_directory());
  TRY(make_private_directory(parent));
  const std::string staged = path_in(sandbox.directory, staged_snapshot);
  TRY(remove_tree(staged));
  TRY(make_directory(staged));
  TRY(save_guest(sandbox.directory, description, staged));
  if (::rename(staged.c_str(), target.c_str()) < 0) return os_error(errno, "move the snapshot to '{}'", target);
  return {};
}

Result<> forget_snapshot(Request& request, JsonWriter&) {
  TRY_LET(directory, snapshot_directory(request));
  return remove_tree(directory);
}

Result<> status(Request& request, JsonWriter& answer) { return report_status(request, answer, inspect); }

constexpr std::array<Verb, 8> verbs = {{
    {"create", create},
    {"kill", kill},
    {"pause", pause},
    {"resume", resume},
    {"snapshot", snapshot},
    {"forget-snapshot", forget_snapshot},
    {"status", status},
    {"templates", list_templates},
}};

}  // namespace
}  // namespace qemu

const Launcher qemu_launcher = {"qemu", qemu::verbs};

}  // namespace envd::launcher
