#include "bridge/cluster/inquiries.hpp"

#include "rpc/codec/codec.hpp"
#include "rpc/errors.hpp"

namespace envd::bridge {
namespace {

// Unauthenticated clients can trigger a search, and each search sends a request to every node.
constexpr std::size_t searches_at_once = 16;
constexpr Duration remembered_for = 5s;
constexpr std::size_t max_remembered = 4096;

Task<Result<http::Response>> ask(NodePtr node, http::RequestHead head, std::string body, Duration limit) {
  if (!node->is_listed) co_return fail(Code::unavailable, "node '{}' is not listed as alive", node->name());
  auto answer = co_await within(limit, node->fetch(std::move(head), std::move(body)));
  if (!answer) co_return fail(Code::unavailable, "node '{}' does not answer", node->name());
  if (*answer && (*answer)->head.status != 200) co_return error_from_response((*answer)->head.status, (*answer)->body);
  co_return std::move(*answer);
}

}  // namespace

Locator::Locator(Cluster& cluster) : cluster_(cluster), searches_(searches_at_once, 1min) {}

Task<std::vector<FromNode<http::Response>>> ask_all(const Cluster& cluster, http::RequestHead head, std::string body) {
  const std::vector<NodePtr> nodes = cluster.nodes();
  // A dead node is detected sooner. This timeout is for a node that responds to /health and nothing else.
  const Duration limit = 3 * cluster.options().peer_timeout;
  std::vector<Task<Result<http::Response>>> calls;
  calls.reserve(nodes.size());
  for (const NodePtr& node : nodes) calls.emplace_back(ask(node, head, body, limit)).start();

  std::vector<FromNode<http::Response>> answers;
  answers.reserve(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    Task<Result<http::Response>>& call = calls[i];
    Result<http::Response> answer = co_await call;
    answers.push_back({nodes[i], std::move(answer)});
  }
  co_return std::move(answers);
}

Task<std::vector<FromNode<NodeReport>>> inquire(const Cluster& cluster, Inquiry inquiry) {
  const http::RequestHead head{"POST", std::string(inquiry_route)};
  const auto answers = co_await ask_all(cluster, head, to_json(inquiry));
  std::vector<FromNode<NodeReport>> reports;
  reports.reserve(answers.size());
  for (const auto& [node, answer] : answers) {
    NodeReport report;
    const Result<> read = answer ? decode_json(answer->body, report) : answer.error();
    reports.push_back({node, read ? Result<NodeReport>(report) : read.error()});
  }
  co_return std::move(reports);
}

Task<NodePtr> Locator::search(Inquiry inquiry, Search how) {
  const Throttle::Slot slot = co_await searches_.enter();
  const auto reports = co_await inquire(cluster_, std::move(inquiry));
  for (const auto& [node, report] : reports) {
    if (report && !report->sandbox_id.empty()) co_return node;
  }
  for (const auto& [node, report] : reports) {
    if (how == Search::ended_too && report && report->has_log) co_return node;
  }
  co_return nullptr;
}

// A guest that was registered, or launched before its node joined, has no tag in its id.
Task<NodePtr> Locator::home_of(std::string sandbox_id, Search how) {
  const std::string tag = co_await cluster_.tag_in(sandbox_id);
  if (!tag.empty()) co_return cluster_.with_tag(tag);
  if (const auto known = found_.find(sandbox_id);
      how != Search::afresh && known != found_.end() && Clock::now() < known->second.second)
    co_return known->second.first;

  const Inquiry inquiry{.sandbox_id = sandbox_id};
  NodePtr home = co_await search(inquiry, how);
  if (found_.size() >= max_remembered) found_.clear();
  found_.erase(sandbox_id);
  if (home && how != Search::ended_too) found_[sandbox_id] = {home, Clock::now() + remembered_for};
  co_return std::move(home);
}

Task<NodePtr> Locator::signer_of(const http::RequestHead& request) {
  return search({.signed_method = request.method, .signed_target = request.target}, Search::usual);
}

}  // namespace envd::bridge
