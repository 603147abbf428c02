#include "bridge/commands/cluster_flags.hpp"

#include <climits>
#include <filesystem>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/cluster/peer_source.hpp"

namespace envd::bridge {
namespace {

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

bool is_wildcard(const Address& address) { return address.host == "0.0.0.0" || address.host == "::"; }

// Rejects local templates, secrets and volumes. They would silently vanish, since a node reads only the shared ones.
Result<> check_nothing_left_behind(const std::string& state_directory) {
  for (const std::string_view folder : {"templates/records", "secrets", "volumes"}) {
    const auto names = list_names(fmt::format("{}/{}", state_directory, folder));
    if (!names || names->empty()) continue;
    return fail(Code::invalid_argument,
                "--state-dir has {0} from before this node joined; move what is in '{1}/{0}' to --shared-dir",
                cut(folder, '/').first, state_directory);
  }
  return {};
}

}  // namespace

void add_cluster_flags(Flags& flags, ClusterOptions& cluster) {
  flags.add({"shared-dir", "DIR", "that all nodes mount, for templates, snapshots, secrets and volumes"},
            cluster.shared_directory);
  flags.add({"peers", "FILE|dns://NAME", "the nodes that are alive: IP:PORT on each line, or a headless Service"},
            cluster.peers);
  flags.add({"node", "NAME", "this node's name, which must not change (the host's)"}, cluster.node_name);
  flags.add({"advertise", "IP:PORT", "where other nodes reach this one, as --peers lists it (that of --listen)"},
            [&cluster](std::string_view text) -> Result<> {
              TRY_LET(address, parse_node_address(text));
              if (is_wildcard(address))
                return fail(Code::invalid_argument, "other nodes cannot dial a wildcard address");
              cluster.advertised = address;
              return {};
            });
  flags.add({"peer-timeout", "TIME", "for another node to answer /health (3s)"}, cluster.peer_timeout);
}

Result<> complete_cluster_options(ServeOptions& options) {
  ClusterOptions& cluster = options.cluster;
  cluster.node_name = to_lower(trim(cluster.node_name.empty() ? host_name() : cluster.node_name));
  if (cluster.shared_directory.empty() && cluster.peers.empty() && !cluster.advertised) return {};
  if (cluster.shared_directory.empty() || cluster.peers.empty() || options.state_dir.empty())
    return fail(Code::invalid_argument, "a node of a cluster needs --shared-dir, --peers and --state-dir");
  if (cluster.node_name.empty() ||
      cluster.node_name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos)
    return fail(Code::invalid_argument, "--node has letters, digits, '-', '_' and '.', not '{}'",
                excerpt(cluster.node_name));
  if (cluster.peer_timeout <= 0s) return fail(Code::invalid_argument, "--peer-timeout must be above 0");

  // The shared directory is not created here, since a missing one most likely means a missing mount.
  std::error_code error;
  const std::string shared = std::filesystem::canonical(cluster.shared_directory, error);
  if (error) return os_error(error.value(), "--shared-dir '{}'", cluster.shared_directory);
  cluster.shared_directory = shared;
  if (std::filesystem::equivalent(shared, options.state_dir, error))
    return fail(Code::invalid_argument, "--state-dir is this node's own, so it cannot be --shared-dir");
  TRY(options.mount_roots.check_apart_from(shared, "--shared-dir"));
  return check_nothing_left_behind(options.state_dir);
}

Result<Address> own_address(const ClusterOptions& cluster, const std::vector<Address>& listeners) {
  if (cluster.advertised) return *cluster.advertised;
  for (const Address& address : listeners) {
    if (address.kind == Address::Kind::tcp && !is_wildcard(address)) return address;
  }
  return fail(Code::invalid_argument, "no --listen names an address that other nodes could dial; give --advertise");
}

}  // namespace envd::bridge
