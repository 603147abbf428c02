// The other nodes, as this one knows them. docs/operating.md describes the whole.
//
// The engine says which nodes are alive. The shared directory says where each one is, in nodes/TAG.json, so a node that
// the engine has not yet listed, or no longer does, can still be reached. A sandbox's id starts with its node's tag.
#pragma once

#include <map>

#include "bridge/cluster/node.hpp"
#include "bridge/shared/shared_records.hpp"

namespace envd::bridge {

struct ClusterOptions {
  std::string shared_directory;  // empty for a bridge that is alone
  std::string peers;             // see list_peers
  std::string node_name;
  std::optional<Address> advertised;
  Duration peer_timeout = 3s;
};

// Letters and digits alone, since some clients cut an id at its first hyphen.
std::string node_tag(std::string_view node_name);

class Cluster {
 public:
  explicit Cluster(ClusterOptions options) : options_(std::move(options)), tag_(node_tag(options_.node_name)) {}

  const ClusterOptions& options() const { return options_; }
  const std::string& tag() const { return tag_; }
  const std::string& address() const { return own_.address; }

  // Reads or makes the cluster's key, learns of the other nodes, and follows the engine from then on.
  Task<Result<>> join(Address own_address);
  // Tells the others of this node. `certificate` is a fingerprint, or empty. Do this before it is shown.
  Task<Result<>> announce(std::string certificate);
  // Removes a node's record, so that lists no longer miss it. It announces itself again at its next start.
  Task<Result<>> forget(std::string tag);

  // Whether another node has sent the request. An error if it says so falsely, or was meant for another.
  Result<bool> is_from_peer(const http::RequestHead& request) const;

  Task<Result<>> refresh() { return records_.refresh(); }
  // Without this one.
  std::vector<NodePtr> nodes() const;
  // Null for this node, and for one that is not known.
  NodePtr with_tag(std::string_view tag) const;
  // Empty unless it is the id of a sandbox that a known node, this one included, has launched.
  Task<std::string> tag_in(std::string sandbox_id);

 private:
  std::string record_path(std::string_view tag) const;
  std::string credential_for(std::string_view tag) const;
  Task<Result<>> reload();
  Task<Result<>> check_name_is_free();
  Task<Result<>> read_peers();
  void mark_listed();
  Task<> follow_engine();

  ClusterOptions options_;
  std::string tag_;
  std::string key_;
  Address address_;
  NodeRecord own_;
  std::optional<NodeRecord> namesake_;                 // what the directory has under this node's name
  std::map<std::string, NodePtr, std::less<>> nodes_;  // by tag
  std::set<std::string> listed_;                       // addresses
  SharedRecords records_{[this] { return reload(); }};
  TaskGroup upkeep_;
};

}  // namespace envd::bridge
