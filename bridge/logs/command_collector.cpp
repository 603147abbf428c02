#include "bridge/logs/command_collector.hpp"

#include "base/counted.hpp"
#include "base/signals.hpp"
#include "base/utf8.hpp"
#include "rpc/codec/codec.hpp"
#include "rpc/http/url.hpp"
#include "rpc/messages/journal.hpp"

namespace envd::bridge {
namespace {

constexpr Duration shortest_pause = 1s;
constexpr Duration longest_pause = 30s;
constexpr Duration between_first_fetches = 2ms;
// Timeouts for a fetch that delays a kill or a pause, and for one in the background.
constexpr Duration callers_limit = 1s;
constexpr Duration background_limit = 10s;
// More pages than a well-behaved agent's journal holds.
constexpr int max_pages = 8;
constexpr std::size_t longest_name = 128;

std::string tidy(std::string_view name) { return printable(name.substr(0, longest_name)); }

SandboxLogEntry to_log_entry(const msg::JournalEntry& entry, Timestamp time) {
  SandboxLogEntry logged{time, "info", "process", "command started"};
  StringMap& fields = logged.fields = {{"program", tidy(entry.program)}, {"user", tidy(entry.user)}};
  if (entry.event == "failed") {
    logged.level = "warn";
    logged.message = "command failed to start";
    return logged;
  }
  fields["pid"] = std::to_string(entry.pid);
  if (entry.event != "ended") return logged;
  logged.message = "command ended";
  fields["durationMs"] = std::to_string(entry.duration_micros / 1000);
  if (entry.signal == 0) fields["exitCode"] = std::to_string(entry.exit_code);
  if (entry.signal != 0) fields["signal"] = signal_name(entry.signal);
  if (entry.timed_out || entry.oom_killed) fields["cause"] = entry.timed_out ? "timeout" : "out of memory";
  return logged;
}

Timestamp earlier_by(Timestamp time, Duration age) {
  const std::int64_t micros = time.seconds * 1'000'000 + time.nanos / 1000 - age / 1us;
  return {micros / 1'000'000, static_cast<std::int32_t>(micros % 1'000'000 * 1000)};
}

}  // namespace

std::shared_ptr<CommandCollector::Followed> CommandCollector::start_following(const EndpointPtr& sandbox) {
  if (const auto found = followed_.find(sandbox.get()); found != followed_.end()) return found->second;
  auto followed = std::make_shared<Followed>();
  followed_[sandbox.get()] = followed;
  tasks_.spawn(keep_collecting(sandbox, followed));  // which erases that entry at once if there is no guest
  return followed;
}

void CommandCollector::follow(const EndpointPtr& sandbox) {
  sandbox->may_have_run_commands = true;
  const std::shared_ptr<Followed> followed = start_following(sandbox);
  followed->may_have_entries = true;
  followed->activity.notify();
}

void CommandCollector::follow_in_turn(std::vector<EndpointPtr> sandboxes) {
  const auto one_by_one = [](CommandCollector& self, std::vector<EndpointPtr> all) -> Task<> {
    for (const EndpointPtr& sandbox : all) {
      co_await sleep_for(between_first_fetches);
      self.follow(sandbox);
    }
  };
  for (const EndpointPtr& sandbox : sandboxes) sandbox->may_have_run_commands = true;
  tasks_.spawn(one_by_one(*this, std::move(sandboxes)));
}

Task<> CommandCollector::keep_collecting(EndpointPtr sandbox, std::shared_ptr<Followed> followed) {
  for (Duration pause = shortest_pause; sandbox->guest(); pause = std::min(pause * 2, longest_pause)) {
    if (!followed->may_have_entries) co_await within(pause, followed->activity.next());
    if (followed->may_have_entries) pause = shortest_pause;
    co_await sleep_for(shortest_pause);
    followed->may_have_entries = false;
    const bool is_busy = co_await fetch(*sandbox, *followed);
    if (!is_busy && !followed->may_have_entries) break;
  }
  followed_.erase(sandbox.get());
}

Task<> CommandCollector::collect(EndpointPtr sandbox) {
  if (!sandbox->may_have_run_commands || !sandbox->guest()) co_return;
  const std::shared_ptr<Followed> followed = start_following(sandbox);
  co_await within(callers_limit, fetch(*sandbox, *followed));
}

Task<bool> CommandCollector::fetch(Endpoint& sandbox, Followed& followed) {
  const Mutex::Lock turn = co_await followed.asking.lock();
  const std::shared_ptr<Guest> guest = sandbox.guest();
  if (!guest) co_return false;
  if (is_suspended_ || guest->parking().is_parked()) co_return true;

  const Counted counted(fetches_);
  const TimePoint asked = Clock::now();
  const Timestamp now = Timestamp::now();
  // A client that tails the log requests entries from 1 ms after the last fetch, so date no new entry before that.
  const Duration oldest = std::max<Duration>(asked - sandbox.commands_fetched_at - 1ms, 0s);
  const std::string token = sandbox.access().access_token;
  // Each request acknowledges the previous page with its receipt, so a lost response loses no entry.
  for (int pages = 0; pages < max_pages; ++pages) {
    const std::string target = "/journal?receipt=" + http::percent_encode(sandbox.journal_receipt);
    const auto answer =
        co_await unless(guest->until_retired(), guest->ask("POST", target, token, "", background_limit));
    msg::Journal page;
    if (!answer || !*answer || (*answer)->head.status != 200 || !decode_json((*answer)->body, page)) co_return false;
    sandbox.commands_fetched_at = asked;
    sandbox.journal_receipt = page.receipt.substr(0, longest_name);
    if (page.entries.empty()) co_return page.is_busy;
    const auto time_of = [&](const msg::JournalEntry& entry) {
      return earlier_by(now, std::chrono::microseconds(std::clamp<std::int64_t>(entry.age_micros, 0, oldest / 1us)));
    };
    if (page.dropped > 0) {
      const StringMap fields = {{"count", std::to_string(page.dropped)}};
      logs_.add(sandbox, {time_of(page.entries.front()), "warn", "process", "entries were lost", fields});
    }
    for (const msg::JournalEntry& entry : page.entries) logs_.add(sandbox, to_log_entry(entry, time_of(entry)));
  }
  co_return true;
}

Task<> CommandCollector::suspend() {
  is_suspended_ = true;
  for (const TimePoint deadline = Clock::now() + callers_limit; fetches_ > 0 && Clock::now() < deadline;)
    co_await sleep_for(1ms);
}

}  // namespace envd::bridge
