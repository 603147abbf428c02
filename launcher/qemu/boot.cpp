#include "launcher/qemu/boot.hpp"

#include "base/text.hpp"
#include "launcher/console.hpp"
#include "launcher/qemu/command_line.hpp"
#include "launcher/qemu/migration.hpp"
#include "launcher/qemu/qmp.hpp"
#include "launcher/qemu/vsock_device.hpp"
#include "launcher/unix_socket.hpp"

namespace envd::launcher::qemu {
namespace {

constexpr std::size_t usual_console_limit = 64 << 10;
constexpr std::size_t console_log_limit = 16 << 20;

Result<> start_qemu(const std::string& directory, const BootPlan& plan) {
  const std::size_t console_limit = plan.description.console_log ? console_log_limit : usual_console_limit;
  TRY_LET(console, start_console_recorder(directory, console_limit));
  TRY_LET(command, command_line(plan.description, plan.token_hash, console.get()));
  // QEMU puts a disk's overlay in TMPDIR.
  DaemonSpec spec{.command = std::move(command), .variables = {"TMPDIR=" + directory}, .inherited = {console.get()}};
  if (plan.memory.empty()) return qemu_in(directory).start(spec);

  TRY_LET(stream, make_socket_pair());
  spec.command.insert(spec.command.end(), {"-incoming", fmt::format("fd:{}", stream.theirs.get())});
  spec.inherited.push_back(stream.theirs.get());
  TRY(qemu_in(directory).start(spec));
  stream.theirs = Fd();
  return send_memory(plan.memory, std::move(stream.ours));
}

// The kernel chose the port, so that two launches cannot race for one.
Result<std::string> forwarded_address(Qmp& qmp) {
  TRY_LET(reply, qmp.call("human-monitor-command", R"({"command-line":"info usernet"})"));
  std::string table;
  reply.read("return", table);
  for (const std::string_view line : lines(table)) {
    const auto row = words(line);  // protocol, descriptor, host address, host port, guest address, guest port, ...
    if (row.size() > 5 && row[0] == "TCP[HOST_FORWARD]" && row[2] == "127.0.0.1" &&
        parse_integer<int>(row[5]) == agent_port) {
      return fmt::format("tcp://127.0.0.1:{}", row[3]);
    }
  }
  return fail(Code::internal, "QEMU forwards no port: {}", table);
}

// `address` is empty unless the guest has a vsock device.
Result<std::string> finish_start(const Daemon& qemu, const std::string& control, bool restoring, std::string address) {
  TRY_LET(socket, connect_when_listening(qemu, control));
  TRY_LET(qmp, Qmp::negotiate(std::move(socket)));
  if (restoring) TRY(run_after_load(qemu, qmp));
  if (address.empty()) return forwarded_address(qmp);
  return address;
}

}  // namespace

Result<std::string> boot(const std::string& directory, const BootPlan& plan) {
  TRY_LET(control, socket_path(directory, qmp_socket));
  TRY_LET(vsock_address, plan.description.uses_vsock() ? start_vsock_device(directory) : Result<std::string>(""));
  TRY(start_qemu(directory, plan));
  const Daemon qemu = qemu_in(directory);
  auto address = finish_start(qemu, control, !plan.memory.empty(), vsock_address);
  // A QEMU that hangs up is about to exit, and its own explanation is the better one.
  if (address || !qemu.exits_within(5s)) return address;
  return with_console(Error(Code::internal, qemu.exit_reason()), console_tail(directory, true));
}

GuestStatus inspect(const std::string& directory) {
  const Daemon qemu = qemu_in(directory);
  const auto device_failure = vsock_device_failure(directory);
  // The device also ends when QEMU does, and may be the first to be gone.
  if (qemu.exits_within(device_failure ? 500ms : 0ms)) {
    return {GuestStatus::State::exited, qemu.exit_reason(), console_tail(directory, true)};
  }
  if (device_failure) return {GuestStatus::State::exited, *device_failure, console_tail(directory, false)};
  return {qemu.is_stopped() ? GuestStatus::State::paused : GuestStatus::State::running};
}

Result<> kill_guest(const std::string& directory) {
  TRY(qemu_in(directory).kill());
  TRY(kill_vsock_device(directory));
  return kill_console_recorder(directory);
}

}  // namespace envd::launcher::qemu
