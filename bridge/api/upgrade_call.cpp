// POST /sandboxes/{id}/upgrade, whose body is the binary that is to replace the sandbox's agent.
#include "base/flags.hpp"
#include "base/log.hpp"
#include "bridge/api/call.hpp"
#include "bridge/guest/agents.hpp"
#include "rpc/codec/codec.hpp"
#include "rpc/messages/upgrade.hpp"

namespace envd::bridge {
namespace {

constexpr Duration longest_wait = 5min;
// Time to upload the binary and test-run it, in a guest that may be emulated.
constexpr Duration time_to_check = 60s;

Error refusal(const http::Response& answer) {
  const int status = answer.head.status;
  if (status == 404) return fail(Code::unimplemented, "its agent is too old to be upgraded in place");
  const bool is_callers = status == 400 || status == 409 || status == 413;
  return Error(refused_by_agent, reason_in(answer)).with_status(is_callers ? status : 502);
}

}  // namespace

Task<Result<Reply>> upgrade_agent(Call& call) {
  const std::string_view asked = call.query.get("wait");
  CO_TRY_LET(wait, asked.empty() ? msg::default_upgrade_wait : parse_duration(asked));
  if (wait > longest_wait) co_return fail(Code::invalid_argument, "wait may be 5m at most");
  CO_TRY_LET(sandbox, call.services.fleet.find(call.id));
  const std::shared_ptr<Guest> guest = sandbox->endpoint()->guest();
  if (!guest) co_return fail(Code::failed_precondition, "it is paused; resume it first");

  const std::string token = sandbox->record().access.access_token;
  const std::string target = fmt::format("/upgrade/binary?wait={}ms", to_millis(wait));
  auto answer = co_await unless(first_of(guest->until_retired(), guest->parking().until_parked()),
                                guest->ask("POST", target, token, std::move(call.file), wait + time_to_check));
  if (!answer) co_return fail(Code::failed_precondition, "it was paused, snapshotted or ended meanwhile; try again");
  if (!*answer) co_return answer->error().with_context("its agent did not answer").with_status(502);
  if ((*answer)->head.status != 200) co_return refusal(**answer);
  msg::Upgraded upgraded;
  if (!decode_json((*answer)->body, upgraded)) co_return fail(refused_by_agent, "its agent's answer is malformed");
  upgraded.version.resize(std::min<std::size_t>(upgraded.version.size(), 64));
  log::info("agent upgraded", {{"sandboxID", call.id}, {"version", upgraded.version}});
  co_return Reply(200, to_json(upgraded, plain_json));
}

}  // namespace envd::bridge
