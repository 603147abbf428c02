#include "bridge/lifecycle/event_log.hpp"

#include <algorithm>
#include <array>

#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "bridge/lifecycle/state_format.hpp"

namespace envd::bridge {
namespace {

constexpr std::int64_t kept_seconds = 7LL * 24 * 3600;
// Larger metadata is left out of events, so that one sandbox cannot evict the events of all others.
constexpr std::size_t max_metadata = 2048;
// Clients parse ids as UUIDs. These are hashes of their inputs, so a repeated event gets the same id.
std::string uuid_of(std::string_view sandbox_id, std::string_view what, Timestamp time) {
  const std::string hex = to_hex(sha256(fmt::format("{} {} {}", sandbox_id, what, to_rfc3339(time))));
  return fmt::format("{}-{}-4{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 3), hex.substr(15, 3),
                     hex.substr(18, 12));
}

std::size_t size_of(const StringMap& map) {
  std::size_t size = 0;
  for (const auto& [key, value] : map) size += key.size() + value.size() + std::string_view(R"("":"",)").size();
  return size;
}

EventData data_of(const SandboxRecord& record, const LifecycleEvent& event, Timestamp time) {
  EventData data = event.data;
  if (record.end) {
    data.reason = name_of(record.end->reason);
    data.kill_reason = record.end->reason == EndReason::killed ? "request" : data.reason;
    data.message = record.end->message;
  }
  const bool ends_run = event.type == EventType::paused || (record.end && !record.paused_at);
  if (const std::optional<Timestamp> since = record.running_since; since && ends_run) {
    const std::int64_t millis = (time.seconds - since->seconds) * 1000 + (time.nanos - since->nanos) / 1'000'000;
    data.execution = {*since, millis, record.size.cpu_count, record.size.memory_mb};
  }
  if (size_of(record.metadata) <= max_metadata) data.metadata = record.metadata;
  return data;
}

LoggedEvent to_logged(const SandboxRecord& record, const LifecycleEvent& event) {
  const Timestamp time = record.end ? record.end->time : Timestamp::now();
  const bool is_operators = record.team == operator_team;
  const SandboxEvent whole{.id = uuid_of(record.id, name_of(event.type), time),
                           .type = event.type,
                           .time = time,
                           .sandbox_id = record.id,
                           .team_uuid = is_operators ? record.team : uuid_of(record.team, "team", {}),
                           .team = is_operators ? "" : record.team,
                           .template_id = record.template_id.substr(0, 256),
                           .execution_id = uuid_of(record.id, "run", record.running_since.value_or(record.started_at)),
                           .data = data_of(record, event, time)};
  LoggedEvent logged{time, event.type, record.id, to_plain_json(whole), record.team};
  logged.json.shrink_to_fit();
  return logged;
}

std::optional<LoggedEvent> parse_event(std::string_view line) {
  SandboxEvent event{.team = std::string(operator_team)};
  if (!from_plain_json(line, event)) return std::nullopt;
  return LoggedEvent{event.time, event.type, event.sandbox_id, std::string(line), event.team};
}

}  // namespace

void EventLog::recover() {
  const std::string text = store_.load_events();
  for (const std::string_view line : lines(text)) {
    if (std::optional<LoggedEvent> event = parse_event(line)) keep(std::move(*event));
  }
}

Task<> EventLog::add(const SandboxRecord& record, const LifecycleEvent& event, bool unless_present) {
  const LoggedEvent logged = to_logged(record, event);
  const auto is_same = [&](const LoggedEvent& other) { return other.time == logged.time && other.json == logged.json; };
  if (unless_present && std::ranges::any_of(entries_, is_same)) co_return;
  keep(logged);
  const Mutex::Lock turn = co_await writing_.lock();
  const Result<> stored = co_await store_.append_event(logged.json);
  if (!stored) log::error("cannot save an event", {{"error", stored.error().message}});
}

const std::deque<LoggedEvent>& EventLog::entries() {
  drop_old();
  return entries_;
}

void EventLog::keep(LoggedEvent event) {
  bytes_ += event.json.size() + 1;
  entries_.push_back(std::move(event));
  drop_old();
}

void EventLog::drop_old() {
  const std::int64_t oldest = Timestamp::now().seconds - kept_seconds;
  while (!entries_.empty() && (bytes_ > limit_ || entries_.front().time.seconds < oldest)) {
    bytes_ -= entries_.front().json.size() + 1;
    entries_.pop_front();
  }
}

}  // namespace envd::bridge
