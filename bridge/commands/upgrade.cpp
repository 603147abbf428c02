// upgrade: replaces the agents of many sandboxes, a few at a time.
#include "rpc/messages/upgrade.hpp"

#include <deque>
#include <set>

#include "base/task_group.hpp"
#include "base/utf8.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/commands/remote.hpp"
#include "rpc/codec/codec.hpp"
#include "rpc/http/url.hpp"
#include "rpc/json_object.hpp"

namespace envd::bridge {
namespace {

constexpr int at_once = 8;

struct Rollout {
  Task<> work() {
    while (!ids.empty() && stopped_by) {
      const std::string id = std::move(ids.front());
      ids.pop_front();
      const std::string target =
          fmt::format("/sandboxes/{}/upgrade?wait={}ms", http::percent_encode(id), to_millis(wait));
      const Result<http::Response> answer = co_await remote.send("POST", target, "application/octet-stream", program);
      msg::Upgraded upgraded;
      const Result<> outcome = answer ? decode_json(answer->body, upgraded) : answer.error();
      if (outcome) {
        print(fmt::format("{}  upgraded to {}\n", id, printable(upgraded.version)));
      } else if (const int status = outcome.error().status; status == 0 || status == 401) {
        stopped_by = outcome;  // a connection or API key error stops the rollout
      } else {
        print(fmt::format("{}  NOT upgraded: {}\n", printable(id), printable(outcome.error().message)));
        ++failures;
      }
    }
  }

  Task<> run() {
    TaskGroup workers;
    for (int i = 0; i < at_once; ++i) workers.spawn(work());
    co_await workers.until_empty();
  }

  Remote remote;
  Duration wait = msg::default_upgrade_wait;
  std::string program;
  std::deque<std::string> ids;
  std::size_t failures = 0;
  Result<> stopped_by;
};

Result<> list_ids(const Remote& remote, std::deque<std::string>& ids) {
  TRY_LET(sandboxes, remote.list_sandboxes());
  for (const ListedSandbox& sandbox : sandboxes) ids.push_back(sandbox.identity.id);
  return {};
}

}  // namespace

Result<> upgrade_command(Arguments arguments) {
  Rollout rollout;
  bool is_for_all = false;
  Flags flags;
  rollout.remote.add_flags(flags);
  flags.add({"all", "", "every sandbox of the bridge"}, is_for_all);
  flags.add({"wait", "TIME", "for an agent's calls that cannot be carried over to end (30s)"}, rollout.wait);
  TRY_LET(operands, parse_command(flags, arguments, "upgrade ID...|--all FILE [flags]"));
  if (!operands) return {};
  if (operands->empty() || is_for_all != (operands->size() == 1)) {
    return fail(Code::invalid_argument, "upgrade takes ids or --all, and then the new envd's file");
  }
  TRY_LET(program, msg::read_agent(operands->back()));
  rollout.program = std::move(program);
  const std::set<std::string> named(operands->begin(), operands->end() - 1);
  rollout.ids.assign(named.begin(), named.end());
  if (is_for_all) TRY(list_ids(rollout.remote, rollout.ids));
  const std::size_t total = rollout.ids.size();
  run_loop(rollout.run());
  TRY(rollout.stopped_by);
  if (rollout.failures > 0) return fail(Code::aborted, "{} of {} sandboxes were not upgraded", rollout.failures, total);
  return {};
}

}  // namespace envd::bridge
