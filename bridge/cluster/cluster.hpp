// This node's view of the other nodes. docs/operating.md describes clusters.
//
// The engine (Nomad or Kubernetes) reports which nodes are alive. The shared directory holds each node's address, in
// nodes/TAG.json, so a node that the engine does not list can still be reached. A sandbox's id starts with its node's
// tag.
#pragma once

#include <map>
#include <set>

#include "bridge/cluster/node.hpp"
#include "bridge/shared/shared_records.hpp"

namespace envd::bridge {

struct ClusterOptions {
  std::string shared_directory;  // empty outside a cluster
  std::string peers;             // see list_peers
  std::string node_name;
  std::optional<Address> advertised;
  Duration peer_timeout = 3s;
};

// A short hash of the name. It has only letters and digits, since some clients cut an id at its first hyphen.
std::string node_tag(std::string_view node_name);

class Cluster {
 public:
  explicit Cluster(ClusterOptions options) : options_(std::move(options)), tag_(node_tag(options_.node_name)) {}

  const ClusterOptions& options() const { return options_; }
  const std::string& tag() const { return tag_; }
  const std::string& address() const { return own_.address; }

  // Reads or creates the cluster key, loads the node records, and starts polling the peer list.
  Task<Result<>> join(Address own_address);
  // Publishes this node's record. `certificate` is a TLS fingerprint, or empty. Call this before serving with it.
  Task<Result<>> announce(std::string certificate);
  // Removes a node's record, so that lists stop reporting it as missing. The node writes it again at its next start.
  Task<Result<>> forget(std::string tag);

  // Whether another node sent the request. Fails if the peer credential is wrong, or is meant for a different node.
  Result<bool> is_from_peer(const http::RequestHead& request) const;

  Task<Result<>> refresh() { return records_.refresh(); }
  // All known nodes except this one.
  std::vector<NodePtr> nodes() const;
  // Null for this node, and for one that is not known.
  NodePtr with_tag(std::string_view tag) const;
  // Returns the node tag in a sandbox id, or an empty string unless a known node (this one included) launched it.
  Task<std::string> tag_in(std::string sandbox_id);

 private:
  std::string record_path(std::string_view tag) const;
  std::string credential_for(std::string_view tag) const;
  Node::Options node_options(std::string_view tag);
  Task<Result<>> reload();
  Task<Result<>> check_name_is_free();
  Task<Result<>> read_peers();
  void mark_listed();
  Task<> poll_peers();

  ClusterOptions options_;
  std::string tag_;
  std::string key_;
  std::uint32_t port_ = 0;  // for peers that are listed without one
  NodeRecord own_;
  std::optional<NodeRecord> stored_own_record_;        // the stored record with this node's tag
  std::map<std::string, NodePtr, std::less<>> nodes_;  // by tag
  std::set<std::string> listed_;                       // addresses
  SharedRecords records_{[this] { return reload(); }};
  TaskGroup upkeep_;
};

}  // namespace envd::bridge
