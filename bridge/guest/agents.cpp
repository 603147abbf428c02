#include "bridge/guest/agents.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "rpc/messages/init.hpp"

namespace envd::bridge {
namespace {

constexpr Duration first_attempt = 500ms;
constexpr Duration longest_sync = 120s;

std::string init_body(const Initialization& request) {
  return to_plain_json(InitBody{request.token, request.settings, request.hostname, Timestamp::now()});
}

// SDKs parse the version, so a guest's is passed on only if it is plainly X.Y.Z.
std::string usable_version(std::string_view version) {
  const auto parts = split(version, '.');
  const auto is_number = [](std::string_view part) { return parse_integer<std::uint16_t>(part).has_value(); };
  return std::string(parts.size() == 3 && std::ranges::all_of(parts, is_number) ? version : protocol_version);
}

Error refusal(std::string_view route, const http::Response& answer) {
  constexpr std::string_view unauthorised =
      " (give its token as accessToken or previousAccessToken; with no token or hash, it obeys only vsock or its own "
      "user's Unix socket)";
  const std::string_view hint = answer.head.status == 401 ? unauthorised : "";
  return fail(refused_by_agent, "the agent refused {} with {}{}: {}", route, answer.head.status, hint,
              reason_in(answer));
}

// An agent that runs without --guest, or does not support the route, freezes nothing. That counts as success.
Result<> check_frozen(std::string_view route, const http::Response& answer) {
  const int status = answer.head.status;
  if (status / 100 == 2 || status == 404 || status == 412 || status == 501) return {};
  return refusal(route, answer);
}

// Maps an error to `refused_by_agent`, unless it is one that the API client can fix.
Error as_final(const Error& error) {
  const bool is_callers = error.code == Code::unimplemented || error.code == Code::invalid_argument;
  return is_callers ? error : error.with_code(refused_by_agent);
}

Task<Result<http::Response>> failing_once_silent(Guest& guest) { co_return co_await guest.until_unresponsive(); }

// Returns the agent's version.
Task<Result<std::string>> send_init(Guest& guest, const Initialization& request, Duration limit) {
  const TimePoint start = Clock::now();
  const TimePoint deadline = start + limit;
  const std::string_view token = request.other_token.empty() ? request.token : request.other_token;
  guest.drop_idle_connections();
  while (true) {
    // A VMM may accept a connection before its guest is up and then never answer it, so attempts are short.
    const Duration attempt = std::min(limit, first_attempt + (Clock::now() - start) / 8);
    Result<http::Response> answer = co_await guest.ask("GET", "/health", "", "", attempt);
    if (answer) {
      if (guest.parking().is_parked()) co_await guest.parking().unpark(request.token);
      // The agent has just responded, so the timestamp in /init will arrive fresh. /init is idempotent.
      const Duration remaining = std::max(deadline - Clock::now(), first_attempt);
      answer = co_await guest.ask("POST", "/init", token, init_body(request), remaining);
      if (answer && answer->head.status / 100 == 2)
        co_return usable_version(answer->head.headers.get("X-Envd-Version"));
      if (answer && answer->head.status != 503) co_return refusal("/init", *answer);
      answer = answer ? refusal("/init", *answer) : answer.error().with_context("/init");
    }
    co_await sleep_for(std::clamp<Duration>((Clock::now() - start) / 16, 2ms, 100ms));
    if (Clock::now() >= deadline) {
      co_return fail(Code::deadline_exceeded, "the guest was not ready in {} ms: {}", to_millis(limit),
                     answer.error().message);
    }
  }
}

}  // namespace

std::string reason_in(const http::Response& answer) {
  std::string reason(trim(answer.body));
  if (auto error = JsonObject::parse(answer.body)) error->read("message", reason);
  return printable(reason.substr(0, 200));
}

// Returns whether the guest has a network device. An egress failure is fatal only if there are rules to enforce.
Task<Result<bool>> HttpAgents::start_egress(Guest& guest, const Initialization& request, std::string token) {
  Result<EgressReadiness> readiness = fail(Code::unimplemented, "this bridge runs without --egress");
  if (egress_) readiness = co_await set_up_egress(guest, std::move(token), *egress_);
  if (request.must_enforce_rules) CO_TRY(check_enforceable(readiness, request.network_isolated));
  co_return readiness && readiness->has_network_device;
}

Task<Result<AgentReport>> HttpAgents::initialize(Guest& guest, Initialization request, Duration limit) {
  // If the agent's current token is known, check these before /init, so that a refusal leaves the agent unchanged.
  if (request.must_enforce_rules && !request.other_token.empty()) {
    const Result<bool> started = co_await start_egress(guest, request, request.other_token);
    if (!started && started.error().code == Code::unimplemented) co_return started.error();
  }
  if (request.must_mount && !request.other_token.empty()) CO_TRY(co_await check_can_mount(guest, request.other_token));
  CO_TRY_LET(version, co_await send_init(guest, request, limit));
  const Result<bool> has_device = co_await start_egress(guest, request, request.token);
  if (!has_device) co_return as_final(has_device.error());
  if (request.mounts) {
    const Result<> mounted = co_await set_up_mounts(guest, request.token, *request.mounts, mount_timeout_);
    if (!mounted && request.must_mount) co_return as_final(mounted.error());
  }
  co_return AgentReport{std::move(version), *has_device};
}

Task<Result<>> HttpAgents::freeze(Guest& guest, std::string token, Duration limit) {
  const std::string target = fmt::format("/freeze?mode=hierarchy&maxWaitMs={}", to_millis(limit / 2));
  const Result<http::Response> answer = co_await guest.ask("POST", target, token, "", limit);
  if (!answer) {
    log::warn("the agent did not freeze its workload", {{"error", answer.error().message}});
    co_return answer.error();
  }
  co_return check_frozen("/freeze", *answer);
}

Task<Result<>> HttpAgents::freeze_filesystem(Guest& guest, std::string token) {
  const auto answer =
      co_await first_of(guest.ask("POST", "/fsfreeze", token, "", longest_sync), failing_once_silent(guest));
  if (!answer) co_return answer.error().with_context("the guest did not write out its files").with_status(503);
  co_return check_frozen("/fsfreeze", *answer);
}

}  // namespace envd::bridge
