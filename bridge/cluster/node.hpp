// Another node of the cluster, and connections to it. Nothing here sends a request twice.
#pragma once

#include "base/task_group.hpp"
#include "rpc/http/client.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge {

// The record that a node publishes in the shared directory.
struct NodeRecord {
  std::string name;
  std::string address;
  // The fingerprints of the TLS certificates that it may present. With none, it serves plain HTTP.
  std::vector<std::string> certificates;

  bool operator==(const NodeRecord&) const = default;
  void describe(Fields& f) { f.required("name", name).required("address", address).add("certificates", certificates); }
};

// The error code for a request that the node may have acted on. After any other error, it did not get the request.
inline constexpr Code outcome_unknown = Code::deadline_exceeded;

// The HTTP status with which a bridge rejects a peer request that has the wrong credential for this node.
inline constexpr int misdirected = 421;

// Errors name the node and never its address, since unauthenticated clients may see them.
class Node {
 public:
  struct Options {
    Duration timeout;
    std::string credential;                          // for `peer_header`
    std::function<Task<Result<>>()> refresh_record;  // which may call `update`
  };

  explicit Node(Options options) : options_(std::move(options)) {}

  const NodeRecord& record() const { return record_; }
  const std::string& name() const { return record_.name; }
  void update(NodeRecord record);

  // Both wait for as long as the node responds to /health, and fail at once if it is known to be unresponsive.
  Task<Result<>> forward(http::Exchange& exchange);
  Task<Result<http::Response>> fetch(http::RequestHead head, std::string body);

  // Whether Nomad or Kubernetes counts it as alive.
  bool is_listed = false;

 private:
  using Connection = std::unique_ptr<http::Client>;

  Task<Result<Connection>> dial_anew();
  Task<Result<Connection>> connect();
  void keep(Connection connection);
  Task<> expire_idle();
  Task<> until_unresponsive();
  Task<> watch();
  Task<bool> probe();
  Error failure(Code code, const Error* cause) const;

  Options options_;
  NodeRecord record_;
  std::vector<std::pair<Connection, TimePoint>> idle_;  // oldest first
  bool is_silent_ = false;
  std::size_t waiting_ = 0;
  Event fell_silent_;
  TaskGroup expiry_;
  TaskGroup watcher_;
};

using NodePtr = std::shared_ptr<Node>;

}  // namespace envd::bridge
