// Queries that one node broadcasts to all the others.
#pragma once

#include "bridge/cluster/cluster.hpp"
#include "bridge/guest/throttle.hpp"
#include "bridge/teams/team.hpp"

namespace envd::bridge {

// A POST that only other nodes may call. It needs no API key.
inline constexpr std::string_view inquiry_route = "/nodes/inquiry";

// Only the fields that are not empty are queried.
struct Inquiry {
  std::string team;
  // Each of these finds a sandbox: by its id, by a request that it signed, or by a volume that it mounts.
  std::string sandbox_id;
  std::string signed_method;
  std::string signed_target;
  std::string volume_id;

  void describe(Fields& f) {
    f.add(1, "team", team).add(2, "sandboxID", sandbox_id).add(3, "signedMethod", signed_method);
    f.add(4, "signedTarget", signed_target).add(5, "volumeID", volume_id);
  }
};

struct NodeReport {
  bool is_draining = false;
  Resources used;
  Resources used_by_team;
  std::string sandbox_id;
  bool has_log = false;  // for the queried sandbox id
  std::int64_t builds = 0;

  void describe(Fields& f) {
    f.add(1, "draining", is_draining).add(2, "used", used).add(3, "usedByTeam", used_by_team);
    f.add(4, "sandboxID", sandbox_id).add(5, "hasLog", has_log).add(6, "builds", builds);
  }
};

template <class T>
struct FromNode {
  NodePtr node;
  Result<T> answer;
};

// Sends the request to all nodes concurrently. A node that the peer list omits is skipped, and gets an error result.
Task<std::vector<FromNode<http::Response>>> ask_all(const Cluster& cluster, http::RequestHead head, std::string body);
Task<std::vector<FromNode<NodeReport>>> inquire(const Cluster& cluster, Inquiry inquiry);

// Finds the node that a request belongs to.
class Locator {
 public:
  enum class Search {
    usual,      // may use a result cached in the last few seconds
    afresh,     // bypasses the cache, so that a registration does not go to the id's previous node
    ended_too,  // if no node has the sandbox, finds one that has its log
  };

  explicit Locator(Cluster& cluster);

  // For a sandbox that is not on this node. Both return null if no other node has it.
  Task<NodePtr> home_of(std::string sandbox_id, Search how = Search::usual);
  Task<NodePtr> signer_of(const http::RequestHead& request);

 private:
  Task<NodePtr> search(Inquiry inquiry, Search how);

  Cluster& cluster_;
  std::map<std::string, std::pair<NodePtr, TimePoint>> found_;  // a cache by id, with expiry times
  Throttle searches_;
};

}  // namespace envd::bridge
