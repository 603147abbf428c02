// Questions that one node puts to all the others.
#pragma once

#include "bridge/cluster/cluster.hpp"
#include "bridge/guest/throttle.hpp"
#include "bridge/teams/team.hpp"

namespace envd::bridge {

// POST, for nodes alone. It needs no API key.
inline constexpr std::string_view inquiry_route = "/nodes/inquiry";

// What is not empty is asked.
struct Inquiry {
  std::string team;
  // These each ask for a sandbox: the one with this id, the one that signed this request, or one that mounts this.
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
  bool has_log = false;  // of the sandbox whose id was asked for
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

// Sends the request to every node at once. One that the engine does not list is not asked, and has an error.
Task<std::vector<FromNode<http::Response>>> ask_all(const Cluster& cluster, http::RequestHead head, std::string body);
Task<std::vector<FromNode<NodeReport>>> inquire(const Cluster& cluster, Inquiry inquiry);

// Finds the node that a request belongs to.
class Locator {
 public:
  enum class Search {
    usual,      // an answer of the last few seconds will do
    afresh,     // for a registration, which would otherwise go to where the id has just been
    ended_too,  // failing a node that has the sandbox, one that has its log
  };

  explicit Locator(Cluster& cluster);

  // For a sandbox that is not here. These give null if no other node has it.
  Task<NodePtr> home_of(std::string sandbox_id, Search how = Search::usual);
  Task<NodePtr> signer_of(const http::RequestHead& request);

 private:
  Task<NodePtr> search(Inquiry inquiry, Search how);

  Cluster& cluster_;
  std::map<std::string, std::pair<NodePtr, TimePoint>> found_;  // by id, with when each is to be forgotten
  Throttle searches_;
};

}  // namespace envd::bridge
