#include "launcher/qemu/vsock_device.hpp"

#include "base/text.hpp"
#include "launcher/daemon.hpp"
#include "launcher/files.hpp"
#include "launcher/process.hpp"
#include "launcher/qemu/command_line.hpp"
#include "launcher/unix_socket.hpp"

namespace envd::launcher::qemu {
namespace {

constexpr const char* device_name = "envd-vsock";
// The device process of a guest that release 1.0.0 booted.
constexpr const char* legacy_device_name = "vhost-device-vsock";
constexpr const char* dial_socket = "vsock.sock";

// A panic ends the legacy device's worker thread but not its process, so it shows only in the log.
std::optional<std::string> find_panic(const Daemon& device) {
  const std::string log = read_tail(device.log_path(), 64 << 10);
  const std::size_t start = log.find("panicked at");
  if (start == std::string::npos) return std::nullopt;
  return std::string(trim(std::string_view(log).substr(start, 500)));
}

}  // namespace

Result<> start_vsock_device(const std::string& directory) {
  TRY_LET(dial_path, socket_path(directory, dial_socket));
  TRY(unlink_file(dial_path));
  TRY(unlink_file(path_in(directory, vhost_socket)));
  TRY_LET(self, own_executable());
  const std::string program = self.substr(0, self.size() - base_name(self).size()) + device_name;
  const Daemon device(directory, device_name);
  TRY(device.start({.command = {program, "--guest-cid", "3", "--socket", vhost_socket, "--uds-path", dial_socket}}));
  TRY_LET(pid, device.live_pid());
  // The socket file appears just before the device listens, and a test connection would be mistaken for QEMU's.
  return device.wait_until("listen",
                           [&] { return exists(path_in(directory, vhost_socket)) && is_listening(pid, vhost_socket); });
}

std::string vsock_address(const std::string& directory) {
  return fmt::format("hvsock://{}:{}", path_in(directory, dial_socket), agent_port);
}

Result<> kill_vsock_device(const std::string& directory) {
  TRY(Daemon(directory, device_name).kill());
  return Daemon(directory, legacy_device_name).kill();
}

std::optional<std::string> vsock_device_failure(const std::string& directory) {
  for (const char* name : {device_name, legacy_device_name}) {
    const Daemon device(directory, name);
    if (device.was_started() && !device.pid()) return "the guest's vsock device has died: " + device.exit_reason();
  }
  const auto panic = find_panic(Daemon(directory, legacy_device_name));
  if (!panic) return std::nullopt;
  return fmt::format("the guest's vsock device has died: {} has lost its worker thread, which {}", legacy_device_name,
                     *panic);
}

}  // namespace envd::launcher::qemu
