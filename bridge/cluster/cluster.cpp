#include "bridge/cluster/cluster.hpp"

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "bridge/cluster/peer_source.hpp"
#include "bridge/proxy/headers.hpp"
#include "bridge/shared/state_file.hpp"
#include "bridge/shared/storage.hpp"

namespace envd::bridge {
namespace {

// 40 bits: with 1,000 nodes, the chance of a tag collision is one in two million.
constexpr std::size_t tag_length = 10;
constexpr std::size_t launched_id_length = tag_length + 20;
constexpr Duration between_readings = 1s;

Result<std::string> new_key() { return to_hex(random_bytes(32)) + "\n"; }

Result<std::vector<NodeRecord>> read_records(const std::string& directory) {
  TRY_LET(names, list_names(directory));
  std::vector<NodeRecord> records;
  for (const std::string& name : names) {
    if (!name.ends_with(".json")) continue;
    NodeRecord record;
    const Result<std::string> text = read_file(fmt::format("{}/{}", directory, name));
    const Result<> read = text ? read_state_file(*text, record) : text.error();
    if (!read) log::error("skipped a node's record", {{"file", name}, {"error", read.error().message}});
    if (read) records.push_back(std::move(record));
  }
  return records;
}

}  // namespace

std::string node_tag(std::string_view node_name) { return to_hex(sha256(node_name)).substr(0, tag_length); }

std::string Cluster::record_path(std::string_view tag) const {
  return fmt::format("{}/nodes/{}.json", options_.shared_directory, tag);
}

// The credential differs for each target node, so a host that takes over a node's address cannot replay it elsewhere.
std::string Cluster::credential_for(std::string_view tag) const {
  return to_hex(sha256(fmt::format("{} {}", tag, key_)));
}

Node::Options Cluster::node_options(std::string_view tag) {
  return {options_.peer_timeout, credential_for(tag), [this] { return records_.refresh(); }};
}

Task<Result<>> Cluster::join(Address own_address) {
  const std::string& directory = options_.shared_directory;
  port_ = own_address.port;
  own_ = {.name = options_.node_name, .address = own_address.to_string()};
  for (const char* folder : {"/nodes", "/claims", "/locks"}) CO_TRY(make_private_directory(directory + folder));
  CO_TRY_LET(key, read_or_create(directory + "/cluster-key", new_key));
  key_ = trim(key);
  records_.share(directory + "/nodes.version");
  CO_TRY(co_await records_.load());
  CO_TRY(co_await check_name_is_free());
  // Nomad or Kubernetes may list no peers until a first node is ready, so only a malformed or unreadable list stops
  // start-up.
  const Result<> read = co_await read_peers();
  if (!read && (read.error().code == Code::invalid_argument || read.error().os_error != 0))
    co_return read.error().with_context("--peers");
  upkeep_.spawn(poll_peers());
  co_return {};
}

Task<Result<>> Cluster::announce(std::string certificate) {
  const auto turn = co_await records_.take_turn();
  CO_TRY(turn);
  // Keep the previous fingerprint, since that certificate is served until the caller switches to the new one.
  std::vector<std::string>& shown = own_.certificates;
  if (shown.size() > 1) shown.erase(shown.begin());
  if (!certificate.empty()) shown.push_back(std::move(certificate));
  if (stored_own_record_ && stored_own_record_->name != own_.name)
    co_return fail(Code::already_exists, "--node '{}' has the same tag as '{}'; choose another name", own_.name,
                   stored_own_record_->name);
  auto job = [path = record_path(tag_), text = write_state_file(own_)] { return replace_file(path, text, 0600); };
  co_return co_await blocking(job);
}

Task<Result<>> Cluster::forget(std::string tag) {
  const auto turn = co_await records_.take_turn();
  CO_TRY(turn);
  auto job = [directory = options_.shared_directory + "/nodes", path = record_path(tag)] {
    return remove_file(directory, path);
  };
  CO_TRY(co_await blocking(job));
  nodes_.erase(tag);
  co_return {};
}

// A record with this name and another address is either this node's own from before a move, or a name conflict.
Task<Result<>> Cluster::check_name_is_free() {
  if (!stored_own_record_ || stored_own_record_->address == own_.address) co_return {};
  Node other(node_options(tag_));
  other.update(*stored_own_record_);
  http::RequestHead head{"GET", "/health"};
  const Result<http::Response> answer = co_await other.fetch(std::move(head), "");
  if (!answer) co_return {};
  co_return fail(Code::already_exists, "the node at {} is named '{}' already; give another --node",
                 other.record().address, other.name());
}

Task<Result<>> Cluster::reload() {
  auto job = [directory = options_.shared_directory + "/nodes"] { return read_records(directory); };
  CO_TRY_LET(records, co_await blocking(job));
  auto before = std::exchange(nodes_, {});
  for (NodeRecord& record : records) {
    const std::string tag = node_tag(record.name);
    if (tag == tag_) stored_own_record_ = record;
    if (tag == tag_) continue;
    NodePtr& node = nodes_[tag] = before[tag];
    if (!node) node = std::make_shared<Node>(node_options(tag));
    node->update(std::move(record));
  }
  mark_listed();
  co_return {};
}

Task<Result<>> Cluster::read_peers() {
  auto job = [source = options_.peers, port = port_] { return list_peers(source, port); };
  CO_TRY_LET(addresses, co_await blocking(job));
  listed_ = std::move(addresses);
  mark_listed();
  co_return {};
}

void Cluster::mark_listed() {
  for (const auto& [tag, node] : nodes_) {
    const bool is_listed = listed_.contains(node->record().address);
    if (std::exchange(node->is_listed, is_listed) != is_listed)
      log::info(is_listed ? "a node is listed" : "a node is no longer listed", {{"node", node->name()}});
  }
}

// Polls the peer list and the node records. After a failure, the last known state is kept.
Task<> Cluster::poll_peers() {
  for (std::string last_error;;) {
    co_await sleep_for(between_readings);
    const Result<> listed = co_await read_peers();
    const Result<> refreshed = co_await records_.refresh();
    const Result<>& outcome = listed ? refreshed : listed;
    const std::string error = outcome ? "" : outcome.error().message;
    if (std::exchange(last_error, error) != error && !error.empty())
      log::warn("cannot learn of the other nodes", {{"error", error}});
  }
}

Result<bool> Cluster::is_from_peer(const http::RequestHead& request) const {
  const std::optional<std::string_view> credential = request.headers.find(peer_header);
  if (!credential || secrets_equal(*credential, credential_for(tag_))) return credential.has_value();
  return fail(Code::permission_denied, "{} is wrong for this node; its sender has an outdated address, or is no node",
              peer_header)
      .with_status(misdirected);
}

std::vector<NodePtr> Cluster::nodes() const {
  std::vector<NodePtr> all;
  all.reserve(nodes_.size());
  for (const auto& [tag, node] : nodes_) all.push_back(node);
  return all;
}

NodePtr Cluster::with_tag(std::string_view tag) const {
  const auto found = nodes_.find(tag);
  return found == nodes_.end() ? nullptr : found->second;
}

Task<std::string> Cluster::tag_in(std::string sandbox_id) {
  if (sandbox_id.size() != launched_id_length) co_return "";
  const std::string tag = sandbox_id.substr(0, tag_length);
  const auto is_known = [&] { return tag == tag_ || nodes_.contains(tag); };
  if (!is_known()) (void)co_await records_.refresh();  // it may have only just joined
  co_return is_known() ? tag : "";
}

}  // namespace envd::bridge
