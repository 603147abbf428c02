// The answer of GET /capabilities.
#pragma once

#include "cli/remote.hpp"

namespace envd::cli {

struct Features {
  bool vsock = false;
  bool cgroups = false;
  bool memory_limit = false;
  bool cpu_limit = false;
  bool pids_limit = false;
  bool seccomp = false;
  bool devpts = false;
  bool inotify = false;
  bool egress = false;
  bool sk_lookup = false;
  void describe(Fields& f) {
    f.add(1, "vsock", vsock).add(2, "cgroups", cgroups).add(3, "memory_limit", memory_limit);
    f.add(4, "cpu_limit", cpu_limit).add(5, "pids_limit", pids_limit).add(6, "seccomp", seccomp);
    f.add(7, "devpts", devpts).add(8, "inotify", inotify).add(9, "egress", egress).add(10, "sk_lookup", sk_lookup);
  }
};

struct Capabilities {
  std::string version;
  std::string protocol_version;
  bool guest = false;
  std::uint32_t uid = 0;
  std::string default_user;
  std::string token;  // "set", "none" or "anonymous"
  std::vector<std::string> listeners;
  Features features;
  std::vector<std::string> seccomp_profiles;
  void describe(Fields& f) {
    f.add(1, "version", version).add(2, "protocol_version", protocol_version).add(3, "guest", guest).add(4, "uid", uid);
    f.add(5, "default_user", default_user).add(6, "token", token).add(7, "listeners", listeners);
    f.add(8, "features", features).add(9, "seccomp_profiles", seccomp_profiles);
  }
};

Task<Result<Capabilities>> fetch_capabilities(Remote& remote);

}  // namespace envd::cli
