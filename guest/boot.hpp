// Sets up a freshly booted machine so that it can run commands. Only for PID 1 with --guest, before any thread starts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/flags.hpp"
#include "guest/network.hpp"

namespace envd::guest {

struct BootOptions {
  std::vector<std::string> modules;  // files, or directories whose *.ko load in name order
  std::string root;                  // an ext4 device to switch to
  std::string grown_disk;
  bool keep_run = false;
  std::string hostname;  // if empty, that of /etc/hostname
  std::optional<InterfaceAddress> ip;
  std::optional<in_addr> gateway;

  void add_to(Flags& flags);
};

// As PID 1, first mounts /proc if it is not mounted. Any other process only reads.
Result<std::string> read_kernel_command_line();

// What is mounted already stays as it is.
Result<> boot(const BootOptions& options);

}  // namespace envd::guest
