#include "launcher/qemu/command_line.hpp"

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstdlib>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "launcher/files.hpp"
#include "launcher/microvm/image.hpp"

namespace envd::launcher::qemu {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view guest_ip = "10.0.2.15";  // where QEMU's user-mode network expects its guest

void append(Words& command, const Words& more) { command.insert(command.end(), more.begin(), more.end()); }

void append_words(Words& command, std::string_view text) {
  for (const std::string_view word : words(text)) command.emplace_back(word);
}

// The kernel generates /proc/cpuinfo as it is read. Reading all of it on a large host takes longer than a restore.
std::string start_of_cpuinfo() {
  const auto file = open_at(AT_FDCWD, "/proc/cpuinfo", O_RDONLY);
  std::string text(4096, '\0');
  text.resize(file ? std::max<ssize_t>(0, ::read(file->get(), text.data(), text.size())) : 0);
  return text;
}

// A field of the first CPU in /proc/cpuinfo.
std::string cpu_field(std::string_view name) {
  static const std::string info = start_of_cpuinfo();
  for (const std::string_view line : lines(info)) {
    if (const auto [key, value] = cut(line, ':'); trim(key) == name) return std::string(trim(value));
  }
  return "";
}

// The presence of /dev/kvm is not enough: containers and guests may have one that does not work.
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

std::string own_kernel_arguments(const Template& description, bool emulated) {
  std::string arguments = "reboot=t";
  // Calibrating an emulated TSC never ends on a busy host, so pass its rate to the kernel.
  if (const double mhz = std::strtod(cpu_field("cpu MHz").c_str(), nullptr); emulated && mhz > 0) {
    arguments += fmt::format(" tsc_early_khz={:.0f}", mhz * 1000);
  }
  if (description.uses_vsock()) return arguments;
  return fmt::format("{} envd.ip={}/24 envd.listen=tcp://0.0.0.0:{} envd.listen=unix:///run/envd.sock", arguments,
                     guest_ip, agent_port);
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

// werror=report: when the host's disk is full, the guest gets an I/O error. By default QEMU would stop it for good.
std::string disk_options(const Template& description) {
  const bool has_overlay = exists(path_in(description.directory, overlay_file));
  return fmt::format("-drive id=root,if=none,werror=report,{} -device virtio-blk-device,drive=root",
                     has_overlay ? "format=qcow2,file=overlay" : "format=raw,file=disk");
}

// With share=off the mapping is private: guests share each page of the file until they write to it.
std::string restore_options(const Template& description, const Inputs& inputs) {
  std::string options = fmt::format("-S -incoming fd:{}", inputs.incoming);
  if (inputs.ram < 0) return options;
  return fmt::format(
      "{} -machine memory-backend={} -object memory-backend-file,id={},size={}M,share=off,mem-path=/proc/self/fd/{}",
      options, ram_block, ram_block, description.memory_mb, inputs.ram);
}

}  // namespace

Result<Words> command_line(const Template& description, const Inputs& inputs) {
  TRY_LET(accelerator, choose_accelerator());
  const bool emulated = accelerator == "tcg";
  TRY_LET(kernel_line,
          kernel_command_line(description, own_kernel_arguments(description, emulated), inputs.token_hash));

  Words command;
  append_words(command, fmt::format("qemu-system-x86_64 -accel {} -cpu {} -smp {} -m {}M "
                                    "-nodefaults -no-user-config -display none -no-reboot "
                                    "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny "
                                    "-qmp unix:{},server=on,wait=off",
                                    accelerator, emulated ? "max" : "host", description.cpu_count,
                                    description.memory_mb, qmp_socket));
  append_words(command, transport_options(description));
  // Leave the kernel out of a warm restore: QEMU keeps a private copy of it for the firmware, which has already run.
  if (inputs.incoming < 0 || !description.warm) {
    append(command, {"-kernel", description.kernel, "-append", kernel_line});
    if (!description.initrd.empty()) append(command, {"-initrd", description.initrd});
  }
  if (!description.disk.empty()) append_words(command, disk_options(description));
  if (inputs.incoming >= 0) append_words(command, restore_options(description, inputs));

  // A microvm has one serial port, and the first -serial gets it. A template may take it, unless it asks for our log.
  const Words serial = {"-serial", fmt::format("file:/proc/self/fd/{}", inputs.console)};
  append(command, description.console_log ? serial : description.qemu_args);
  append(command, description.console_log ? description.qemu_args : serial);
  return command;
}

}  // namespace envd::launcher::qemu
