#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/flags.hpp"
#include "guest/boot.hpp"
#include "process/supervisor.hpp"
#include "rpc/connect/server_call.hpp"
#include "rpc/http/server.hpp"

namespace envd::agent {

inline constexpr std::uint16_t default_port = 49983;
// /run/envd.sock for root, and under $XDG_RUNTIME_DIR for others; empty if they have none.
std::string default_socket_path();

struct Limits {
  http::ServerLimits server;
  rpc::MessageLimits message;
  process::SupervisorLimits commands;
  std::size_t memory = 0;  // for all queues and tables together; Options::read works out the default
  std::size_t init_body = 1 << 20;
  std::size_t contexts = 256;
  std::size_t watchers = 1024;
  std::size_t watcher_events = 65536;
  std::size_t listing_entries = 1'000'000;

  // One row per limit, used both for the flags and for /capabilities.
  struct Row {
    FlagSpec flag;
    std::size_t* count;  // exactly one of `count` and `time` is set
    Duration* time;
  };
  std::vector<Row> rows();
};

struct Options {
  std::vector<std::string> arguments;  // the command line that these options were read from
  // From the arguments, then ENVD_<FLAG>, then with --guest the kernel command line.
  static Result<Options> read(Arguments arguments);
  void add_to(Flags& flags);

  // With --help, -version or -commit: what to print instead of serving.
  std::optional<std::string> answer;

  std::vector<Address> listen;
  std::vector<Address> code_listen;
  std::size_t port = default_port;
  std::string token_file;
  std::string token_sha512;
  bool allow_anonymous = false;

  bool guest = false;
  bool e2b_profile = false;
  bool not_firecracker = false;
  guest::BootOptions boot;
  std::string start_command;
  Duration shutdown_grace = 10s;
  bool mmds = false;
  std::string forward_ports;  // the address to forward them to

  std::string cgroup_root;
  bool no_cgroups = false;
  std::string seccomp_dir;
  std::string default_seccomp_profile;
  std::vector<std::string> fs_roots;
  std::string home;

  bool verbose = false;
  Limits limits;
};

}  // namespace envd::agent
