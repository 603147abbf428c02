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
// So that one sandbox's labels cannot push the events of all others out.
constexpr std::size_t most_metadata = 2048;
constexpr std::array<std::string_view, 6> type_names = {"sandbox.lifecycle.created",      "sandbox.lifecycle.updated",
                                                        "sandbox.lifecycle.paused",       "sandbox.lifecycle.resumed",
                                                        "sandbox.lifecycle.checkpointed", "sandbox.lifecycle.killed"};

// Clients parse ids as UUIDs. These are made from what they stand for, so an event that is repeated has the same one.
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

// The run that has just ended, for those who bill by it.
void write_execution(JsonWriter& json, const SandboxRecord& record, Timestamp until) {
  if (!record.running_since) return;
  const Timestamp since = *record.running_since;
  write_time(json.key("execution").begin_object(), "started_at", since);
  json.member("execution_time", (until.seconds - since.seconds) * 1000 + (until.nanos - since.nanos) / 1'000'000);
  json.member("vcpu_count", record.size.cpu_count).member("memory_mb", record.size.memory_mb).end_object();
}

void write_data(JsonWriter& json, const SandboxRecord& record, const LifecycleEvent& event, Timestamp time) {
  json.key("eventData").begin_object();
  for (const auto& [key, value] : event.data) json.member(key, value);
  if (record.end) {
    const std::string_view reason = name_of(record.end->reason);
    // The second is E2B's spelling.
    json.member("reason", reason).member("kill_reason", record.end->reason == EndReason::killed ? "request" : reason);
    if (!record.end->message.empty()) json.member("message", record.end->message);
  }
  if (event.type == EventType::paused || (record.end && !record.paused_at)) write_execution(json, record, time);
  if (size_of(record.metadata) <= most_metadata) write_map(json, "sandbox_metadata", record.metadata);
  json.end_object();
}

LoggedEvent describe(const SandboxRecord& record, const LifecycleEvent& event) {
  LoggedEvent logged{record.end ? record.end->time : Timestamp::now(), event.type, record.id, {}, record.team};
  const std::string_view type = name_of(event.type);
  JsonWriter json(logged.json);
  json.begin_object().member("version", "v2").member("id", uuid_of(record.id, type, logged.time)).member("type", type);
  write_time(json, "timestamp", logged.time).member("sandboxId", record.id);
  const bool is_operators = record.team == operator_team;
  json.member("sandboxTeamId", is_operators ? record.team : uuid_of(record.team, "team", {}));
  if (!is_operators) json.member("team", record.team);
  json.member("sandboxTemplateId", record.template_id.substr(0, 256)).member("sandboxBuildId", "");
  json.member("sandboxExecutionId", uuid_of(record.id, "run", record.running_since.value_or(record.started_at)));
  write_data(json, record, event, logged.time);
  json.end_object();
  logged.json.shrink_to_fit();
  return logged;
}

std::optional<LoggedEvent> parse_event(std::string_view line) {
  Result<JsonObject> fields = JsonObject::parse(line);
  LoggedEvent event{.json = std::string(line)};
  std::string name;
  if (fields)
    fields->require("timestamp", event.time)
        .require("type", name)
        .require("sandboxId", event.sandbox_id)
        .read("team", event.team);
  const std::optional<EventType> type = event_type_named(name);
  if (!type || !fields->status()) return std::nullopt;
  event.type = *type;
  return event;
}

}  // namespace

std::string_view name_of(EventType type) { return type_names.at(static_cast<std::size_t>(type)); }

std::optional<EventType> event_type_named(std::string_view name) {
  const auto* found = std::ranges::find(type_names, name);
  if (found == type_names.end()) return std::nullopt;
  return static_cast<EventType>(found - type_names.begin());
}

void EventLog::recover() {
  const std::string text = store_.load_events();
  for (const std::string_view line : lines(text)) {
    if (std::optional<LoggedEvent> event = parse_event(line)) keep(std::move(*event));
  }
}

Task<> EventLog::add(const SandboxRecord& record, const LifecycleEvent& event, bool unless_present) {
  const LoggedEvent logged = describe(record, event);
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
