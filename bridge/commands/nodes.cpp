// The nodes, drain and routes commands.
#include <algorithm>
#include <thread>

#include "base/text.hpp"
#include "bridge/api/bodies.hpp"
#include "bridge/api/routes.hpp"
#include "bridge/commands/api_command.hpp"

namespace envd::bridge {
namespace {

Result<std::vector<NodeView>> parse_nodes(std::string_view json) {
  std::vector<NodeView> nodes;
  TRY(from_plain_json(json, nodes));
  return nodes;
}

Result<> wait_until_empty(const ApiCommand& command, const std::string& name, Duration limit) {
  for (const TimePoint deadline = Clock::now() + limit;; std::this_thread::sleep_for(500ms)) {
    TRY_LET(answer, command.remote.call("GET", "/nodes"));
    TRY_LET(nodes, parse_nodes(answer.body));
    const auto node = std::ranges::find(nodes, to_lower(name), &NodeView::name);
    if (node == nodes.end() || !node->used) return fail(Code::unavailable, "node '{}' does not answer", name);
    if (node->used->sandboxes == 0 && node->builds == 0) return {};
    if (Clock::now() >= deadline)
      return fail(Code::deadline_exceeded, "node '{}' is draining, and still has {} sandboxes and {} builds", name,
                  node->used->sandboxes, node->builds.value_or(0));
  }
}

std::string who_may_call(const Route& route) {
  if (route.has(Route::for_operator)) return "operator";
  return route.grant ? fmt::format("allow={}", name_of(*route.grant)) : "team";
}

}  // namespace

Result<> nodes_command(Arguments arguments) {
  ApiCommand command;
  std::string lost;
  command.flags.add({"forget", "NODE", "that is gone for good, so that lists no longer miss it"}, lost);
  TRY_LET(goes_on, command.parse(arguments, "nodes [flags]", 0, 0));
  if (!goes_on) return {};
  if (!lost.empty()) TRY(command.remote.call("DELETE", "/nodes/" + http::percent_encode(lost)));
  TRY_LET(answer, command.remote.call("GET", "/nodes"));
  TRY_LET(nodes, parse_nodes(answer.body));
  std::vector<Row> rows = {{"NODE", "STATUS", "SANDBOXES", "MEMORY (MiB)", "ADDRESS"}};
  for (const NodeView& node : nodes) {
    rows.push_back({node.name, node.status, node.used ? std::to_string(node.used->sandboxes) : "",
                    node.used ? std::to_string(node.used->memory_mb) : "", node.address});
  }
  command.print_answer(answer.body, rows);
  return {};
}

Result<> drain_command(Arguments arguments) {
  ApiCommand command;
  bool undoes = false;
  Duration wait{};
  command.flags.add({"undo", "", "take new sandboxes again"}, undoes);
  command.flags.add({"wait", "TIME", "for its sandboxes and builds to end; fail if any is left"}, wait);
  TRY_LET(goes_on, command.parse(arguments, "drain NODE [flags]", 1, 1));
  if (!goes_on) return {};
  const std::string& name = command.operands[0];
  const NodeStatusBody body{undoes ? NodeStatus::ready : NodeStatus::draining};
  TRY(command.remote.call("POST", "/nodes/" + http::percent_encode(name), to_plain_json(body)));
  return wait > 0s && !undoes ? wait_until_empty(command, name, wait) : Result<>();
}

Result<> routes_command(Arguments arguments) {
  Flags flags;
  TRY_LET(operands, parse_command(flags, arguments, "routes"));
  if (!operands) return {};
  std::vector<Row> rows = {{"METHOD", "PATH", "FOR"}};
  for (const Route& route : routes())
    rows.push_back({std::string(route.method), std::string(route.pattern), who_may_call(route)});
  print(format_table(rows));
  return {};
}

}  // namespace envd::bridge
