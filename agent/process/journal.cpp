// POST /journal
#include "rpc/messages/journal.hpp"

#include "agent/process/handlers.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::agent {
namespace {

// With the last entry, an answer stays within the 64 KiB that the bridge reads.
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
  msg::Journal page{.dropped = std::exchange(journal.dropped, 0), .is_busy = call.agent.commands.is_busy()};
  for (std::size_t size = 0; size < page_bytes && !journal.entries.empty(); journal.entries.pop_front()) {
    size += to_json(page.entries.emplace_back(to_message(journal.entries.front())), plain_json).size();
  }
  page.has_more = !journal.entries.empty();
  call.exchange.respond_json(200, to_json(page, plain_json));
  co_return {};
}

}  // namespace envd::agent
