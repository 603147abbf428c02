// POST /journal
#include "rpc/messages/journal.hpp"

#include "agent/process/handlers.hpp"
#include "base/text.hpp"
#include "rpc/codec/codec.hpp"
#include "rpc/http/url.hpp"

namespace envd::agent {
namespace {

// Leaves room for one more entry within the 64 KiB that the bridge reads of a response.
constexpr std::size_t page_bytes = 56 << 10;

std::int64_t to_micros(Duration duration) { return duration / 1us; }

msg::JournalEntry to_message(const process::Journal::Entry& entry) {
  msg::JournalEntry message{to_micros(Clock::now() - entry.time), entry.pid == 0 ? "failed" : "started", entry.program,
                            entry.user, entry.pid};
  if (const auto& ending = entry.ending) {
    message.event = "ended";
    message.duration_micros = to_micros(ending->usage.wall);
    message.exit_code = ending->exit_code;
    message.signal = ending->signal;
    message.timed_out = ending->timed_out;
    message.oom_killed = ending->oom_killed;
  }
  return message;
}

}  // namespace

Task<Result<>> take_journal(Call& call) {
  process::Journal& journal = call.agent.commands.journal;
  CO_TRY_LET(query, http::Query::parse(call.exchange.request().query()));
  if (const auto receipt = parse_integer<Duration::rep>(query.get("receipt")))
    journal.confirm(TimePoint(Duration(*receipt)));

  msg::Journal page{.is_busy = call.agent.commands.is_busy()};
  std::size_t size = 0;
  for (const process::Journal::Entry& entry : journal.entries) {
    if (size >= page_bytes) break;
    size += to_json(page.entries.emplace_back(to_message(entry)), plain_json).size();
    page.dropped += entry.dropped_before;
    page.receipt = std::to_string(entry.time.time_since_epoch().count());
  }
  call.exchange.respond_json(200, to_json(page, plain_json));
  co_return {};
}

}  // namespace envd::agent
