#include "bridge/api/routes.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/dialects/seacloud.hpp"

namespace envd::bridge {
namespace {

using enum Route::Trait;

// The first that matches is taken.
constexpr std::array table = std::to_array<Route>({
    {"GET", "/sandboxes", list_running_sandboxes},
    {"GET", "/v2/sandboxes", list_sandboxes},
    {"POST", "/sandboxes", create_sandbox, reads_shared | needs_room | claims_key},
    {"POST", "/v2/sandboxes", create_sandbox, reads_shared | needs_room | claims_key},
    {"PUT", "/sandboxes/*", put_sandbox, of_any_id | reads_shared, Grant::registration},
    {"GET", "/sandboxes/*", get_sandbox, of_sandbox},
    {"DELETE", "/sandboxes/*", kill_sandbox, of_sandbox},
    {"POST", "/sandboxes/*/connect", connect_sandbox, of_sandbox},
    {"POST", "/v2/sandboxes/*/connect", connect_sandbox, of_sandbox},
    {"POST", "/sandboxes/*/pause", pause_sandbox, of_sandbox},
    {"POST", "/sandboxes/*/resume", resume_sandbox, of_sandbox},
    {"POST", "/sandboxes/*/timeout", set_timeout, of_sandbox},
    {"POST", "/sandboxes/*/refreshes", refresh_sandbox, of_sandbox},
    {"PUT", "/sandboxes/*/paused-retention", set_paused_retention, of_sandbox},
    {"PUT", "/sandboxes/*/network", update_network, of_sandbox | reads_shared},
    {"GET", "/sandboxes/*/network/refusals", list_refusals, of_sandbox},
    {"GET", "/sandboxes/*/metrics", get_sandbox_metrics, of_sandbox},
    {"POST", "/sandboxes/*/snapshots", create_snapshot, of_sandbox},
    {"POST", "/sandboxes/*/fork", fork_sandbox, of_sandbox},
    {"POST", "/sandboxes/*/rollback", roll_back_sandbox, of_sandbox | reads_shared},
    {"POST", "/sandboxes/*/upgrade", upgrade_agent, of_sandbox | takes_file},
    {"GET", "/sandboxes/*/logs", get_logs, of_sandbox | of_ended_too},
    {"GET", "/v2/sandboxes/*/logs", get_logs_v2, of_sandbox | of_ended_too},
    {"GET", "/snapshots", list_snapshots, reads_shared},
    {"GET", "/templates", list_all_templates, reads_shared},
    {"GET", "/v2/templates", list_templates, reads_shared},
    {"POST", "/templates", create_template_from_image, reads_shared | needs_room},
    {"POST", "/v3/templates", request_build, reads_shared},
    {"GET", "/templates/aliases/*", get_template_alias, reads_shared},
    {"POST", "/templates/tags", assign_tags, reads_shared},
    {"DELETE", "/templates/tags", remove_tags, reads_shared},
    {"GET", "/templates/*", get_template, reads_shared},
    {"GET", "/v2/templates/*", get_template, reads_shared},
    {"PATCH", "/templates/*", update_template, reads_shared},
    {"PATCH", "/v2/templates/*", update_template, reads_shared},
    {"POST", "/templates/*", rebuild_template, reads_shared | needs_room},
    {"DELETE", "/templates/*", delete_template, reads_shared},
    {"PUT", "/templates/*/alias", set_template_alias, reads_shared},
    {"GET", "/templates/*/tags", list_tags, reads_shared},
    {"GET", "/templates/*/files/*", get_upload_link, reads_shared},
    {"GET", "/templates/*/builds", list_builds, reads_shared},
    {"POST", "/v2/templates/*/builds/*", start_build, reads_shared | needs_room},
    {"GET", "/templates/*/builds/*/status", get_build_status, reads_shared},
    {"GET", "/templates/*/builds/*/logs", get_build_logs, reads_shared},
    {"POST", "/secrets", create_secret, reads_shared},
    {"GET", "/secrets", list_secrets, reads_shared},
    {"GET", "/secrets/*", get_secret, reads_shared},
    {"POST", "/secrets/*", update_secret, reads_shared},
    {"DELETE", "/secrets/*", delete_secret, reads_shared},
    {"POST", "/volumes", create_volume, reads_shared},
    {"GET", "/volumes", list_volumes, reads_shared},
    {"GET", "/volumes/*", get_volume, reads_shared},
    {"DELETE", "/volumes/*", delete_volume, reads_shared},
    {"GET", "/events/sandboxes", list_events},
    {"GET", "/events/sandboxes/*", list_events, of_sandbox | of_ended_too},
    {"GET", "/metrics", get_metrics, 0, Grant::metrics},
    {"GET", "/nodes", list_nodes, for_operator},
    {"POST", "/nodes/*", set_node_status, for_operator | of_node},
    {"DELETE", "/nodes/*", forget_node, for_operator},
});

// The rest of E2B's API is at or below these. SDKs would read a 404 there as "that object does not exist".
constexpr std::array unserved = std::to_array<std::string_view>(
    {"/templates", "/v2/templates", "/v3/templates", "/default-templates", "/events/webhooks", "/teams", "/nodes",
     "/admin", "/api-keys", "/access-tokens", "/unstable"});

// Returns the path segment that each * matched, or nullopt if the path does not match.
std::optional<std::vector<std::string_view>> match(std::string_view pattern, std::string_view path) {
  std::vector<std::string_view> variables;
  for (std::size_t star = 0; (star = pattern.find('*')) != std::string_view::npos; pattern.remove_prefix(star + 1)) {
    if (!path.starts_with(pattern.substr(0, star))) return std::nullopt;
    variables.push_back(cut(path.substr(star), '/').first);
    if (variables.back().empty()) return std::nullopt;
    path.remove_prefix(star + variables.back().size());
  }
  if (path != pattern) return std::nullopt;
  return variables;
}

bool is_unserved(std::string_view path) {
  for (; !path.empty(); path = path.substr(0, path.rfind('/'))) {
    if (std::ranges::any_of(unserved, [&](std::string_view pattern) { return match(pattern, path).has_value(); }))
      return true;
  }
  return false;
}

}  // namespace

std::span<const Route> routes() { return table; }

Result<Match> find_route(const http::RequestHead& request, http::Headers& answer) {
  const std::string_view path = seacloud::without_api_prefix(request.path());
  const std::string_view method = request.method == "HEAD" ? std::string_view("GET") : request.method;
  std::vector<std::string> allowed;
  for (const Route& route : table) {
    auto segments = match(route.pattern, path);
    if (segments) allowed.emplace_back(route.method == "GET" ? "GET, HEAD" : route.method);
    if (!segments || route.method != method) continue;
    segments->resize(2);
    TRY_LET(id, http::percent_decode(segments->front()));
    TRY_LET(second_id, http::percent_decode(segments->back()));
    return Match{route, std::move(id), std::move(second_id)};
  }
  const std::string route = fmt::format("{} {}", request.method, printable(request.path().substr(0, 200)));
  if (is_unserved(path)) return fail(Code::unimplemented, "this bridge does not support {}", route);
  if (!allowed.empty()) answer.set("Allow", join(allowed, ", "));
  return fail(Code::not_found, "this bridge has no {}", route).with_status(allowed.empty() ? 404 : 405);
}

}  // namespace envd::bridge
