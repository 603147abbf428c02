#include "launcher/qemu/qemu.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "launcher/console.hpp"
#include "launcher/files.hpp"
#include "launcher/microvm/image.hpp"
#include "launcher/microvm/verbs.hpp"
#include "launcher/qemu/command_line.hpp"
#include "launcher/qemu/migration.hpp"
#include "launcher/qemu/vsock_device.hpp"
#include "launcher/unix_socket.hpp"

namespace envd::launcher {
namespace qemu {
namespace {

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

// A balloon would punch holes in the file that other guests map, and an operator's memory backend conflicts with ours.
bool can_map_ram(const Template& description) {
  return std::ranges::none_of(description.qemu_args,
                              [](std::string_view word) { return contains(word, "balloon") || contains(word, "mem"); });
}

Result<Fd> open_ram(const Template& description, const std::string& path) {
  if (file_size(path) != description.memory_mb << 20) return fail(Code::internal, "{} is missing or cut short", path);
  return open_at(AT_FDCWD, path, O_RDONLY);
}

class Qemu final : public Vmm {
 public:
  using Vmm::Vmm;

  std::string_view name() const override { return "qemu"; }
  bool has_overlays() const override { return true; }

  Result<> check_can_save(const Template& description) const override {
    if (!description.uses_vsock()) return {};
    return fail(Code::unimplemented, R"(QEMU cannot save its vsock device; use a template with transport "tcp")");
  }

  bool is_isolated(const Template& description) const override {
    return std::ranges::none_of(description.qemu_args, [](std::string_view word) {
      const bool is_option = word.starts_with('-');
      word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
      return contains(word, "vfio") || (is_option && (word == "netdev" || word == "nic" || word == "net" ||
                                                      word == "readconfig" || word == "set"));
    });
  }

  Result<> boot(const Template& description, std::string_view token_hash) override {
    if (description.uses_vsock()) TRY(start_vsock_device(directory()));
    TRY(start(description, {.token_hash = std::string(token_hash)}));
    const Result<> connected = connect();
    return connected ? connected : explain(connected.error());
  }

  Result<> load(const Template& description, const std::string& saved) override {
    TRY(check_can_save(description));
    const bool is_split = exists(path_in(saved, state_file));
    TRY_LET(state, open_at(AT_FDCWD, path_in(saved, is_split ? state_file : stream_file), O_RDONLY));
    TRY_LET(ram, is_split ? open_ram(description, path_in(saved, ram_file)) : Fd());
    TRY_LET(stream, make_socket_pair());
    TRY(start(description, {.incoming = stream.theirs.get(), .ram = ram.get()}));
    stream.theirs = Fd();
    TRY(send_stream(state.get(), std::move(stream.ours)));
    Result<> loaded = connect();
    if (loaded) loaded = wait_until_loaded(process(), *qmp_);
    return loaded ? loaded : explain(loaded.error());
  }

  Result<> save(const Template& description, const std::string& into) override {
    TRY(connect());
    is_fresh_ = false;
    TRY(qmp_->call("stop"));
    return save_guest(process(), *qmp_, into, can_map_ram(description) ? description.memory_mb << 20 : 0);
  }

  Result<std::string> run(const Template& description) override {
    if (description.uses_vsock()) return vsock_address(directory());
    TRY(connect());
    if (!is_fresh_) TRY(end_any_save(process(), *qmp_));
    TRY_LET(address, forwarded_address(*qmp_));
    TRY(qmp_->call("cont"));
    return address;
  }

  GuestStatus inspect() const override {
    const auto device_failure = vsock_device_failure(directory());
    // The device also ends when QEMU does, and may be the first to be gone.
    if (process().exits_within(device_failure ? 500ms : 0ms)) {
      return {GuestStatus::State::exited, process().exit_reason(), console_tail(directory(), true)};
    }
    if (device_failure) return {GuestStatus::State::exited, *device_failure, console_tail(directory(), false)};
    return {process().is_stopped() ? GuestStatus::State::paused : GuestStatus::State::running};
  }

  Result<> kill() override {
    qmp_.reset();
    TRY(process().kill());
    TRY(kill_vsock_device(directory()));
    return kill_console_recorder(directory());
  }

 private:
  Result<> start(const Template& description, Inputs inputs) {
    TRY(socket_path(directory(), qmp_socket));
    TRY_LET(console, start_console_recorder(directory(), description.console_log));
    inputs.console = console.get();
    TRY_LET(command, command_line(description, inputs));
    // For the temporary overlay of any drive in qemuArgs.
    DaemonSpec spec{.command = std::move(command), .variables = {"TMPDIR=" + directory()}};
    for (const int fd : {inputs.console, inputs.incoming, inputs.ram}) {
      if (fd >= 0) spec.inherited.push_back(fd);
    }
    is_fresh_ = true;
    return process().start(spec);
  }

  Result<> connect() {
    if (qmp_) return {};
    TRY_LET(socket, connect_when_listening(process(), path_in(directory(), qmp_socket)));
    TRY_LET(qmp, Qmp::negotiate(std::move(socket)));
    qmp_ = std::make_unique<Qmp>(std::move(qmp));
    return {};
  }

  std::unique_ptr<Qmp> qmp_;
  bool is_fresh_ = false;  // this call started QEMU, and has not begun a save
};

std::unique_ptr<Vmm> open(const std::string& directory) { return std::make_unique<Qemu>(directory); }

}  // namespace
}  // namespace qemu

const Launcher qemu_launcher = {"qemu", microvm::verbs<qemu::open>, true};

}  // namespace envd::launcher
