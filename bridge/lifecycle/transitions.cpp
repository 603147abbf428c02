#include "bridge/lifecycle/transitions.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t longest_reason = 512;
constexpr std::size_t longest_console = 4096;

// The console text is escaped, since the guest controls it and SDKs print errors on terminals.
std::string describe_exit(const GuestStatus& status) {
  std::string text = status.reason.empty() ? "" : ": " + printable(status.reason.substr(0, longest_reason));
  std::string_view console = trim(status.console);
  console.remove_prefix(console.size() - std::min(console.size(), longest_console));
  if (!console.empty()) text += "\nThe end of its console:";
  for (const std::string_view line : lines(console)) text += "\n" + printable(line);
  return text;
}

}  // namespace

std::optional<Timestamp> fixed_end(const SandboxRecord& record) {
  if (record.state == State::running) return record.end_at;
  const std::int64_t retention = record.policy.paused_retention;
  if (record.state != State::paused || !record.retained_since || retention == 0) return std::nullopt;
  return Timestamp{record.retained_since->seconds + retention, record.retained_since->nanos};
}

namespace transitions {

Transition act(SandboxRecord record, Step step) {
  record.intent.step = step;
  return {.record = std::move(record), .act = true};
}

Transition retry_later(SandboxRecord record) { return {.record = std::move(record)}; }

Transition settle(SandboxRecord record) {
  // A pause may happen before an interrupted token rotation is repaired. Keep the other token for the resume.
  record.intent = {.other_token = record.state == State::paused ? record.intent.other_token : ""};
  return {.record = std::move(record)};
}

Transition start_running(SandboxRecord record, Timestamp now) {
  const Intent intent = record.intent;
  const State before = std::exchange(record.state, State::running);
  if (intent.timeout) start_timeout(record, *intent.timeout, now);
  record.policy.auto_pause = intent.auto_pause.value_or(record.policy.auto_pause);
  if (before != State::running) record.running_since = now;
  record.paused_at = record.retained_since = std::nullopt;
  record.pooled = record.paused_without_memory = false;
  Transition ready = saved(settle(std::move(record)));
  if (before == State::running)
    return announcing(std::move(ready), EventType::updated, {.rolled_back_to = intent.origin_id});
  return announcing(std::move(ready), before == State::paused ? EventType::resumed : EventType::created);
}

Transition end(SandboxRecord record, EndReason reason, std::string message, Timestamp now) {
  record.state = State::ending;
  record.intent = {};
  record.end = End{reason, std::move(message), now};
  Transition killing = act(std::move(record), Step::kill);
  return killing.record.pooled ? killing : announcing(killing, EventType::killed);
}

Transition lose_guest(const SandboxRecord& record, const GuestStatus& status, Timestamp now) {
  if (record.state == State::starting || !record.intent.origin_id.empty()) {
    const std::string message = "the guest exited while it was starting" + describe_exit(status);
    return failing(end(record, EndReason::failed_to_boot, message, now), Error(Code::internal, message));
  }
  return failing(end(record, EndReason::crashed, "the guest has exited" + describe_exit(status), now),
                 fail(Code::not_found, "sandbox '{}' was not found: its guest has exited", record.id));
}

Transition saved(Transition transition) {
  transition.must_save = true;
  return transition;
}

Transition announcing(Transition transition, EventType type, EventData data) {
  transition.event = LifecycleEvent{type, std::move(data)};
  return transition;
}

Transition failing(Transition transition, Error error) {
  transition.error = std::move(error);
  return transition;
}

void start_timeout(SandboxRecord& record, Timeout timeout, Timestamp now) {
  // An idle timeout of 0 expires now, and leaves the stored idle timeout unchanged for the next resume.
  const bool counts_idleness = timeout.idle && timeout.seconds != 0;
  if (counts_idleness) {
    record.policy.idle_timeout = std::max<std::int64_t>(timeout.seconds, 0);
    record.policy.lifetime = never;
  }
  if (counts_idleness || timeout.seconds == never) {
    record.end_at.reset();
  } else {
    record.end_at = Timestamp{now.seconds + timeout.seconds, now.nanos / 1000 * 1000};
  }
}

}  // namespace transitions
}  // namespace envd::bridge
