#include "bridge/api/greeting.hpp"

#include <algorithm>

#include "base/loop.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "bridge/api/state_format.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t entropy_bytes = 64;
constexpr Duration first_attempt = 500ms;

std::string init_body(const SandboxRecord& record) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().member("accessToken", record.access_token);
  write_settings(json, record.settings);
  json.key("entropy").base64(random_bytes(entropy_bytes));
  write_time(json, "timestamp", Timestamp::now()).end_object();
  return body;
}

// SDKs parse the version, so a guest's is passed on only if it is plainly X.Y.Z.
std::string usable_version(std::string_view version) {
  const auto parts = split(version, '.');
  const auto is_number = [](std::string_view part) { return parse_integer<std::uint16_t>(part).has_value(); };
  return std::string(parts.size() == 3 && std::ranges::all_of(parts, is_number) ? version : protocol_version);
}

Error refusal(const http::Response& answer) {
  std::string reason(trim(answer.body));
  if (auto error = JsonObject::parse(answer.body)) error->read("message", reason);
  constexpr std::string_view unauthorised =
      " (give its token as accessToken or previousAccessToken; with no token or hash, it obeys only vsock or its own "
      "user's Unix socket)";
  const std::string_view hint = answer.head.status == 401 ? unauthorised : "";
  return fail(Code::internal, "the agent refused /init with {}{}: {}", answer.head.status, hint,
              printable(reason.substr(0, 200)))
      .with_status(502);
}

}  // namespace

Task<Result<std::string>> greet(Guest& guest, const SandboxRecord& record, std::string_view previous_token,
                                Duration limit) {
  const TimePoint start = Clock::now();
  const TimePoint deadline = start + limit;
  const std::string_view token = previous_token.empty() ? record.access_token : previous_token;
  guest.drop_idle_connections();
  while (true) {
    // A VMM may accept a connection before its guest is up and then never answer it, so attempts are short.
    const Duration attempt = std::min(limit, first_attempt + (Clock::now() - start) / 8);
    Result<http::Response> answer = co_await guest.ask("GET", "/health", "", "", attempt);
    if (answer) {
      // The time in it is fresh, since the agent is known to be listening. It is safe to repeat.
      const Duration remaining = std::max(deadline - Clock::now(), first_attempt);
      answer = co_await guest.ask("POST", "/init", token, init_body(record), remaining);
      if (answer && answer->head.status / 100 == 2)
        co_return usable_version(answer->head.headers.get("X-Envd-Version"));
      if (answer && answer->head.status != 503) co_return refusal(*answer);
      answer = answer ? refusal(*answer) : answer.error().with_context("/init");
    }
    co_await sleep_for(std::clamp<Duration>((Clock::now() - start) / 16, 2ms, 100ms));
    if (Clock::now() >= deadline) {
      co_return fail(Code::deadline_exceeded, "the guest was not ready in {} ms: {}", to_millis(limit),
                     answer.error().message);
    }
  }
}

}  // namespace envd::bridge
