#include "bridge/api/placement.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "base/blocking.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "bridge/shared/storage.hpp"
#include "rpc/errors.hpp"

namespace envd::bridge {
namespace {

// How long a retry waits for the claim: longer than a create takes with the default launcher and guest timeouts.
constexpr Duration longest_create = 5min;
constexpr Duration between_sweeps = 10min;
constexpr Duration youngest_swept = 1h;

std::string claims_in(const Cluster& cluster) { return cluster.options().shared_directory + "/claims"; }

std::string claim_name(std::string_view team, std::string_view key) {
  return to_hex(sha256(fmt::format("{} {}", team, key)));
}

std::string no_node(const Cluster& cluster) { return fmt::format("{:{}}", "", cluster.tag().size()); }

// The nodes to try, in order. Null stands for this node.
std::vector<NodePtr> candidates(const Cluster& cluster, const NodePtr& asked_before) {
  std::vector<NodePtr> nodes = cluster.nodes();
  std::erase_if(nodes, [&](const NodePtr& node) { return !node->is_listed || node == asked_before; });
  std::ranges::shuffle(nodes, std::minstd_rand(std::random_device()()));
  nodes.insert(nodes.begin(), nullptr);
  if (asked_before) nodes.insert(nodes.begin(), asked_before);
  return nodes;
}

// An unreachable node is treated as full, unless this or an earlier attempt may have created the sandbox there.
Task<Result<Reply>> run_on(Node& node, const Original& original, bool was_asked_before) {
  Result<http::Response> answer = co_await node.fetch(original.head, original.body);
  if (!answer && (was_asked_before || answer.error().code == outcome_unknown))
    co_return fail(Code::unavailable, "it may have been made, but {}", answer.error().message);
  if (!answer) co_return answer.error().with_code(Code::resource_exhausted).with_status(too_many_requests);
  if (answer->head.headers.find(no_room_header))
    co_return error_from_response(answer->head.status, answer->body).with_code(Code::resource_exhausted);
  co_return Reply(answer->head.status, std::move(answer->body));
}

std::vector<std::string> old_claims_of(const std::string& directory, const std::string& tag) {
  Result<std::vector<std::string>> names = list_names(directory);
  if (!names) return {};
  std::erase_if(*names, [&](const std::string& name) {
    const std::string path = fmt::format("{}/{}", directory, name);
    if (!is_older_than(path, youngest_swept)) return true;
    const Result<std::string> content = read_file(path);
    return !content || (!trim(*content).empty() && *content != tag);
  });
  return std::move(*names);
}

std::set<std::string> claims_in_use(const Fleet& fleet) {
  std::set<std::string> names;
  for (const auto& [id, sandbox] : fleet.all()) {
    const SandboxRecord& record = sandbox->record();
    if (!record.idempotency.key.empty()) names.insert(claim_name(record.team, record.idempotency.key));
  }
  return names;
}

}  // namespace

Task<Result<Reply>> place(Call& call, const Route& route) {
  Cluster& cluster = *call.services.cluster;
  std::optional<FileLock> claim;
  NodePtr asked_before;
  if (route.has(Route::claims_key) && !call.idempotency_key.empty()) {
    const std::string path = fmt::format("{}/{}", claims_in(cluster), claim_name(call.team.name, call.idempotency_key));
    CO_TRY_LET(lock, co_await FileLock::take(path, FileLock::Mode::exclusive, longest_create));
    claim.emplace(std::move(lock));
    if (!claim->content().empty()) CO_TRY(co_await cluster.refresh());
    asked_before = cluster.with_tag(claim->content());
  }

  std::optional<Error> own_refusal;
  for (const NodePtr& node : candidates(cluster, asked_before)) {
    const std::string tag = node ? node_tag(node->name()) : cluster.tag();
    if (claim) CO_TRY(co_await claim->write(tag));
    Task<Result<Reply>> attempt = node ? run_on(*node, *call.original, node == asked_before) : route.handler(call);
    Result<Reply> reply = co_await attempt;
    // Nothing was created, so a retry need not go to this node.
    if (claim && (reply ? reply->status : status_of(reply.error())) == too_many_requests)
      CO_TRY(co_await claim->write(no_node(cluster)));
    if (reply || !is_lack_of_room(reply.error())) co_return std::move(reply);
    if (!node) own_refusal = reply.error();
  }
  co_return own_refusal->with_context(fmt::format("no node has room; on '{}'", call.services.node_name));
}

Task<> keep_claims_swept(const Cluster& cluster, const Fleet& fleet) {
  const std::string directory = claims_in(cluster);
  while (true) {
    auto search = [directory, tag = cluster.tag()] { return old_claims_of(directory, tag); };
    const std::vector<std::string> old = co_await blocking(search);
    const std::set<std::string> in_use = claims_in_use(fleet);
    for (const std::string& name : old) {
      if (in_use.contains(name)) continue;
      const std::string path = fmt::format("{}/{}", directory, name);
      const Result<FileLock> lock = co_await FileLock::try_take(path);
      // Its key may have been used again since the search.
      auto removal = [path] {
        if (is_older_than(path, youngest_swept)) ::unlink(path.c_str());
      };
      if (lock) co_await blocking(removal);
    }
    co_await sleep_for(between_sweeps);
  }
}

}  // namespace envd::bridge
