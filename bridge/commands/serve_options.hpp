#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/flags.hpp"
#include "bridge/api/call.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {

struct ServeOptions {
  // Returns nullopt after --help.
  static Result<std::optional<ServeOptions>> parse(Arguments arguments);

  Storage storage() const {
    return cluster.shared_directory.empty() ? Storage{state_dir} : Storage{cluster.shared_directory, true};
  }

  std::vector<Address> listen;
  Keys keys;
  std::string key_file;  // empty if the key came from the environment
  std::string state_dir;
  std::string domain;
  std::string tls_cert;
  std::string tls_key;
  bool no_http2 = false;
  std::string launcher;
  BuildOptions builds;
  PoolSizes warm_pools;
  egress::Options egress;
  mounts::Roots mount_roots;
  Dialect dialect = Dialect::e2b;
  std::size_t max_event_bytes = 8 << 20;
  std::size_t max_log_bytes = 128 << 20;
  HostLimits host_limits;
  ClusterOptions cluster;
  std::size_t max_connections = 16384;
  std::size_t max_sandbox_connections = 512;  // Firecracker allows a VM 1,023, and some may be idle or closing
  std::size_t volume_size = 10ULL << 30;
  Duration mount_timeout = 30s;
  Duration guest_timeout = 10s;
  Duration ready_timeout = 120s;
  Duration launcher_timeout = 120s;
  Duration drain_timeout = 10s;
  bool verbose = false;
};

}  // namespace envd::bridge
