#include "launcher/firecracker/firecracker.hpp"

#include "base/loop.hpp"
#include "base/runtime.hpp"
#include "launcher/console.hpp"
#include "launcher/files.hpp"
#include "launcher/firecracker/jail.hpp"
#include "launcher/microvm/fetch.hpp"
#include "launcher/microvm/image.hpp"
#include "launcher/microvm/verbs.hpp"
#include "launcher/unix_socket.hpp"

namespace envd::launcher {
namespace firecracker {
namespace {

constexpr const char* api_socket = "api.sock";
constexpr const char* dial_socket = "vsock.sock";
// Writing the memory of a large guest is one call.
constexpr Duration longest_call = 600s;

// Paths are relative to the jail.
struct BootSource {
  std::string kernel = "kernel";
  std::string initrd;
  std::string arguments;

  void describe(Fields& f) {
    f.add("kernel_image_path", kernel).sparse("initrd_path", initrd).add("boot_args", arguments);
  }
};

class Firecracker final : public Vmm {
 public:
  explicit Firecracker(const std::string& directory) : Vmm(directory), jail_(directory) {}

  std::string_view name() const override { return "firecracker"; }
  bool has_overlays() const override { return false; }

  void adapt(Template& description) const override {
    description.transport = "vsock";
    description.qemu_args.clear();
  }

  Result<> boot(const Template& description, std::string_view token_hash) override {
    // reboot=k: Firecracker has no power-off, and exits when the guest resets through the keyboard controller.
    TRY_LET(kernel_line, kernel_command_line(description, "reboot=k", token_hash));
    TRY(start(description));
    BootSource source{.arguments = kernel_line};
    TRY(jail_.lend_for_reading(description.kernel, source.kernel));
    if (!description.initrd.empty()) {
      source.initrd = "initrd";
      TRY(jail_.lend_for_reading(description.initrd, source.initrd));
    }

    TRY(call("PUT", "/boot-source", to_plain_json(source)));
    TRY(call("PUT", "/machine-config",
             fmt::format(R"({{"vcpu_count":{},"mem_size_mib":{}}})", description.cpu_count, description.memory_mb)));
    // Not marked as the root device, or Firecracker would add its own root= to the template's arguments.
    if (!description.disk.empty())
      TRY(call("PUT", "/drives/root", R"({"drive_id":"root","path_on_host":"disk","is_root_device":false})"));
    TRY(call("PUT", "/vsock", fmt::format(R"({{"guest_cid":3,"uds_path":"{}"}})", dial_socket)));
    TRY(jail_.expose_socket(dial_socket));
    TRY(call("PUT", "/actions", R"({"action_type":"InstanceStart"})"));
    return {};
  }

  Result<> load(const Template& description, const std::string& saved) override {
    TRY(start(description));
    for (const std::string_view file : {state_file, ram_file}) TRY(jail_.lend_for_reading(path_in(saved, file), file));
    if (file_size(path_in(saved, ram_file)) != description.memory_mb << 20)
      return fail(Code::internal, "{} is cut short", path_in(saved, ram_file));
    TRY(call("PUT", "/snapshot/load",
             R"({"snapshot_path":"state","mem_backend":{"backend_type":"File","backend_path":"ram"}})"));
    for (const std::string_view file : {state_file, ram_file}) TRY(unlink_file(jail_.path(file)));
    has_snapshot_ = true;
    return jail_.expose_socket(dial_socket);
  }

  Result<> save(const Template&, const std::string& into) override {
    for (const std::string_view file : {state_file, ram_file}) {
      TRY(write_file(path_in(into, file), ""));
      TRY(jail_.lend_for_writing(path_in(into, file), file));
    }
    TRY(call("PATCH", "/vm", R"({"state":"Paused"})"));
    TRY(call("PUT", "/snapshot/create", R"({"snapshot_path":"state","mem_file_path":"ram"})"));
    has_snapshot_ = true;
    for (const std::string_view file : {state_file, ram_file}) TRY(jail_.take_back(path_in(into, file), file));
    return {};
  }

  Result<std::string> run(const Template&) override {
    TRY_LET(is_paused, has_snapshot_ ? Result<bool>(true) : recover_from_save());
    if (is_paused) TRY(call("PATCH", "/vm", R"({"state":"Resumed"})"));
    has_snapshot_ = false;
    return fmt::format("hvsock://{}:{}", path_in(directory(), dial_socket), agent_port);
  }

  GuestStatus inspect() const override {
    if (!process().pid()) return {GuestStatus::State::exited, process().exit_reason(), console_tail(directory(), true)};
    return {process().is_stopped() ? GuestStatus::State::paused : GuestStatus::State::running};
  }

  Result<> kill() override {
    TRY(process().kill());
    TRY(kill_console_recorder(directory()));
    TRY(jail_.remove());
    // Firecracker fails to start if its old socket files exist.
    for (const char* socket : {api_socket, dial_socket}) TRY(unlink_file(path_in(directory(), socket)));
    return {};
  }

 private:
  Result<> start(const Template& description) {
    if (exists(path_in(directory(), overlay_file)))
      return fail(Code::unimplemented, "Firecracker cannot use a disk that QEMU has saved");
    TRY(socket_path(directory(), path_in("root", dial_socket)));
    TRY_LET(command, jail_.create({"--api-sock", api_socket, "--level", "Error"}));
    if (!description.disk.empty()) TRY(jail_.lend_for_writing(description.disk, "disk"));
    TRY_LET(console, start_console_recorder(directory(), description.console_log));
    raise_descriptor_limit();  // Firecracker needs one for each connection to the guest.
    TRY(process().start({.command = std::move(command), .output = console.get()}));
    console = Fd();
    if (const auto listening = connect_when_listening(process(), jail_.path(api_socket)); !listening)
      return explain(listening.error());
    return jail_.expose_socket(api_socket);
  }

  // Gives whether the guest is paused.
  Result<bool> recover_from_save() {
    TRY_LET(instance, call("GET", "/", ""));
    for (const std::string_view file : {state_file, ram_file}) TRY(unlink_file(jail_.path(file)));
    std::string state;
    instance.read("state", state);
    if (state != "Paused") return false;
    // In Firecracker 1.16, vsock hangs for good after a pause with no snapshot attempt. So make an attempt that fails
    // before it writes anything.
    std::ignore = call("PUT", "/snapshot/create", R"({"snapshot_path":".","mem_file_path":"."})");
    return true;
  }

  Result<JsonObject> call(std::string_view method, std::string_view target, std::string body) {
    TRY_LET(address, Address::parse("unix://" + path_in(directory(), api_socket)));
    http::RequestHead head;
    head.method = method;
    head.target = target;
    const auto answer = run_loop(fetch(std::move(address), std::move(head), std::move(body), longest_call));
    if (!answer)
      return explain(fail(Code::internal, "Firecracker did not answer {}: {}", target, answer.error().message));
    auto reply = JsonObject::parse(answer->body);
    if (reply && answer->head.status / 100 == 2) return reply;
    std::string reason;
    if (reply) reply->read("fault_message", reason);
    return fail(Code::internal, "Firecracker refused {}: {}", target, reason);
  }

  Jail jail_;
  bool has_snapshot_ = false;  // the guest is paused, and this call has saved or loaded it
};

std::unique_ptr<Vmm> open(const std::string& directory) { return std::make_unique<Firecracker>(directory); }

}  // namespace
}  // namespace firecracker

const Launcher firecracker_launcher = {"firecracker", microvm::verbs<firecracker::open>, true};

}  // namespace envd::launcher
