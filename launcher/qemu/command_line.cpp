#include "launcher/qemu/command_line.hpp"

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstdlib>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd::launcher::qemu {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view guest_ip = "10.0.2.15";  // where QEMU's user-mode network expects its guest

void append(Words& command, const Words& more) { command.insert(command.end(), more.begin(), more.end()); }

void append_words(Words& command, std::string_view text) {
  for (const std::string_view word : words(text)) command.emplace_back(word);
}

// Of the first CPU.
std::string cpu_field(std::string_view name) {
  static const auto info = read_file("/proc/cpuinfo");
  if (!info) return "";
  for (const std::string_view line : lines(*info)) {
    if (const auto [key, value] = cut(line, ':'); trim(key) == name) return std::string(trim(value));
  }
  return "";
}

// /dev/kvm alone proves nothing: containers and guests have dead ones.
bool kvm_works() {
  const std::string flags = cpu_field("flags");
  if (std::ranges::none_of(words(flags), [](std::string_view flag) { return flag == "vmx" || flag == "svm"; })) {
    return false;
  }
  const auto kvm = open_at(AT_FDCWD, "/dev/kvm", O_RDWR);
  return kvm && Fd(::ioctl(kvm->get(), KVM_CREATE_VM, 0));
}

Result<std::string> choose_accelerator() {
  std::string chosen = setting("ENVD_LAUNCHER_ACCEL");
  if (chosen.empty()) return kvm_works() ? "kvm" : "tcg";
  if (chosen == "kvm" || chosen == "tcg") return chosen;
  return fail(Code::internal, "ENVD_LAUNCHER_ACCEL must be kvm or tcg, not '{}'", chosen);
}

// The kernel knows only double quotes, and no way to escape one.
Result<std::string> kernel_quote(const std::string& word) {
  if (contains(word, "\"")) return fail(Code::internal, "a kernel argument cannot hold a double quote: {}", word);
  const std::size_t space = word.find_first_of(" \t\n\v\f\r");
  if (space == std::string::npos) return word;
  const std::size_t equals = word.find('=');
  const std::size_t start = equals < space ? equals + 1 : 0;
  return fmt::format("{}\"{}\"", word.substr(0, start), word.substr(start));
}

Result<std::string> kernel_command_line(const Template& description, bool emulated, std::string_view token_hash) {
  // With QEMU's -no-reboot, a panic ends the VM, and so frees its memory.
  Words arguments = {"quiet", "panic=-1", "reboot=t", "console=ttyS0"};
  // Calibrating an emulated TSC never ends on a busy host, so the kernel is told its rate.
  if (const double mhz = std::strtod(cpu_field("cpu MHz").c_str(), nullptr); emulated && mhz > 0) {
    arguments.push_back(fmt::format("tsc_early_khz={:.0f}", mhz * 1000));
  }
  if (!token_hash.empty()) arguments.push_back(fmt::format("envd.token-sha512={}", token_hash));
  if (!description.uses_vsock()) {
    append_words(arguments, fmt::format("envd.ip={}/24 envd.listen=tcp://0.0.0.0:{} envd.listen=unix:///run/envd.sock",
                                        guest_ip, agent_port));
  }
  append(arguments, description.kernel_args);
  if (!description.init_args.empty()) arguments.emplace_back("--");
  append(arguments, description.init_args);
  for (std::string& argument : arguments) {
    TRY_LET(quoted, kernel_quote(argument));
    argument = std::move(quoted);
  }
  return join(arguments, " ");
}

std::string transport_options(const Template& description) {
  if (description.uses_vsock()) {
    // The vsock device is another process, which must be able to map the guest's memory.
    return fmt::format(
        "-machine microvm,memory-backend=ram -object memory-backend-memfd,id=ram,size={}M,share=on "
        "-chardev socket,id=vsock,path={} -device vhost-user-vsock-device,chardev=vsock",
        description.memory_mb, vhost_socket);
  }
  // With restrict=on the guest reaches nothing; the forwarded port is the one way in.
  return fmt::format(
      "-machine microvm -netdev user,id=net,restrict=on,ipv4=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-{}:{} "
      "-device virtio-net-device,netdev=net",
      guest_ip, agent_port);
}

Words disk_options(const Template& description) {
  const std::vector<std::string_view> pieces = split(description.disk, ',');
  const std::string file = join({pieces.begin(), pieces.end()}, ",,");
  // A guest that can be snapshotted has its own disk; others write to a throwaway overlay.
  const std::string_view overlay = description.uses_vsock() ? "on" : "off";
  return {"-drive", fmt::format("id=root,if=none,format=raw,snapshot={},file={}", overlay, file), "-device",
          "virtio-blk-device,drive=root"};
}

}  // namespace

Result<Words> command_line(const Template& description, std::string_view token_hash, int console) {
  TRY_LET(accelerator, choose_accelerator());
  const bool emulated = accelerator == "tcg";
  TRY_LET(kernel_line, kernel_command_line(description, emulated, token_hash));

  Words command;
  append_words(command, fmt::format("qemu-system-x86_64 -accel {} -cpu {} -smp {} -m {}M "
                                    "-nodefaults -no-user-config -display none -no-reboot "
                                    "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny "
                                    "-qmp unix:{},server=on,wait=off",
                                    accelerator, emulated ? "max" : "host", description.cpu_count,
                                    description.memory_mb, qmp_socket));
  append_words(command, transport_options(description));
  append(command, {"-kernel", description.kernel, "-append", kernel_line});
  if (!description.initrd.empty()) append(command, {"-initrd", description.initrd});
  if (!description.disk.empty()) append(command, disk_options(description));

  // A microvm has one serial port, and the first -serial gets it. A template may take it, unless it asks for our log.
  const Words serial = {"-serial", fmt::format("file:/proc/self/fd/{}", console)};
  append(command, description.console_log ? serial : description.qemu_args);
  append(command, description.console_log ? description.qemu_args : serial);
  return command;
}

}  // namespace envd::launcher::qemu
