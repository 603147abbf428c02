// The list calls for sandboxes and snapshots, and their filters.
#include <algorithm>
#include <limits>
#include <vector>

#include "base/text.hpp"
#include "bridge/api/call.hpp"
#include "bridge/api/merging.hpp"
#include "bridge/api/views.hpp"
#include "rpc/http/url.hpp"

namespace envd::bridge {
namespace {

// Removes one more layer of URL encoding. Text that fails to decode had no such layer, and is kept.
std::string decode_again(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  Result<std::string> decoded = http::percent_decode(spaced);
  return decoded ? std::move(*decoded) : spaced;
}

struct Filter {
  bool running = true;
  bool paused = true;
  std::string_view template_id;
  std::optional<Timestamp> started_after;
  std::vector<std::pair<std::string, std::string>> metadata;

  bool passes(const SandboxRecord& record) const {
    const auto is_held = [&](const auto& wanted) {
      const auto found = record.metadata.find(wanted.first);
      return found != record.metadata.end() && found->second == wanted.second;
    };
    return ((running && record.state == State::running) || (paused && record.state == State::paused)) &&
           (template_id.empty() || template_id == record.template_id) &&
           (!started_after || record.started_at >= *started_after) && std::ranges::all_of(metadata, is_held);
  }
};

Result<Filter> read_filter(const Call& call) {
  Filter filter;
  filter.template_id = call.query.get("template");
  if (const std::string states = join(call.query.all("state"), ","); !states.empty()) {
    filter.running = filter.paused = false;
    for (const std::string_view state : split(states, ',')) {
      if (state != "running" && state != "paused") return fail(Code::invalid_argument, "state is running or paused");
      (state == "running" ? filter.running : filter.paused) = true;
    }
  }
  if (const std::string_view time = call.query.get("startedAfter"); !time.empty()) {
    filter.started_after = from_rfc3339(time);
    if (!filter.started_after) return fail(Code::invalid_argument, "startedAfter must be an RFC 3339 time");
  }
  // SDKs encode each key and value, then the pairs, and then the whole as a parameter.
  const std::string pairs = decode_again(call.query.get("metadata"));
  for (const std::string_view pair : split(pairs, '&')) {
    if (pair.empty()) continue;
    if (!contains(pair, "=")) return fail(Code::invalid_argument, "metadata must be key=value&key=value");
    const auto [key, value] = cut(pair, '=');
    filter.metadata.emplace_back(decode_again(key), decode_again(value));
  }
  return filter;
}

Task<Result<Reply>> sandbox_page(const Call& call, const Filter& filter, Paging paging) {
  const auto passes = [&](const Sandbox& sandbox) {
    return may_see(call.team.name, sandbox.record().team) && filter.passes(sandbox.record());
  };
  Reply own = page_of(call.services.fleet.listing().by_start(), paging.for_one_node(call), passes, to_listed);
  return merge_with_other_nodes(call, std::move(own), std::move(paging), {"startedAt", "sandboxID"});
}

Reply snapshot_page(const Call& call, const Paging& paging) {
  const std::string_view sandbox_id = call.query.get("sandboxID");
  const std::string_view name = call.query.get("name");
  std::map<Place, const SnapshotRecord*> matches;
  for (const SnapshotRecord* record : call.services.snapshots.all()) {
    if (!may_see(call.team.name, record->team)) continue;
    if (!sandbox_id.empty() && sandbox_id != record->sandbox_id) continue;
    if (name.empty() || name == record->name || name == record->id) matches[{record->taken_at, record->id}] = record;
  }
  return page_of(matches, paging, to_snapshot_view);
}

}  // namespace

Task<Result<Reply>> list_sandboxes(Call& call) {
  CO_TRY_LET(filter, read_filter(call));
  CO_TRY_LET(paging, read_paging(call));
  co_return co_await sandbox_page(call, filter, paging);
}

// The v1 route, which has no pagination. In CubeSandbox's dialect it includes paused sandboxes.
Task<Result<Reply>> list_running_sandboxes(Call& call) {
  if (call.dialect == Dialect::seacloud) co_return co_await list_sandboxes(call);
  CO_TRY_LET(filter, read_filter(call));
  if (call.dialect != Dialect::cubesandbox) filter.paused = false;
  Paging everything;
  everything.limit = std::numeric_limits<std::size_t>::max();
  co_return co_await sandbox_page(call, filter, everything);
}

Task<Result<Reply>> list_snapshots(Call& call) {
  CO_TRY_LET(paging, read_paging(call));
  co_return snapshot_page(call, paging);
}

}  // namespace envd::bridge
