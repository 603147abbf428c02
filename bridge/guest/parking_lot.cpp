#include "bridge/guest/parking_lot.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/secret.hpp"
#include "bridge/guest/guest.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t max_parked = 1024;  // as many as fit in the agent's response
// A cap on the bytes to drain, since the agent reports that count and is not trusted.
constexpr std::uint64_t max_drained = 64 << 20;
constexpr std::uint64_t max_ended_answer_bytes = 1 << 20;
constexpr Duration time_for_an_ended_answer = 100ms;
constexpr Duration longest_hold = 5s;

}  // namespace

const std::string& ParkingLot::enter(Parkable& connection) {
  if (connection.id().empty()) connection.enter(connections_, random_id(16));
  return connection.id();
}

Task<> ParkingLot::until_parked() {
  while (!is_parked_) co_await changed_.wait();
}

Task<> ParkingLot::until_unparked() {
  while (is_parked_) co_await changed_.wait();
}

Task<> ParkingLot::until_released() {
  while (holds_ > 0) co_await changed_.wait();
}

Task<> ParkingLot::park(std::string token, Duration limit) {
  if (std::exchange(is_parked_, true)) co_return;
  changed_.notify();
  for (const auto& [id, connection] : connections_) {
    if (connection->is_parked()) continue;  // it was abandoned earlier
    connection->park();
    parked_.push_back({connection->shared_from_this()});
  }
  co_await within(longest_hold, until_released());
  ConnectionOffsets ours;
  for (Entry& entry : parked_) {
    const auto written = static_cast<std::int64_t>(co_await entry.connection->written());
    if (written == 0) entry.kind = Entry::Kind::unused;
    if (written > 0 && ours.connections.size() < max_parked)
      ours.connections.push_back({entry.connection->id(), written});
  }
  if (ours.connections.empty()) co_return;

  const auto answer = co_await guest_.ask("POST", "/connections/park", token, to_json(ours, plain_json), limit);
  ConnectionOffsets theirs;
  if (answer && answer->head.status == 200 && decode_json(answer->body, theirs)) {
    co_await within(limit, drain(std::move(theirs)));
  } else {
    log::info("the agent did not park its connections",
              {{"error", answer ? fmt::format("it answered {}", answer->head.status) : answer.error().message}});
  }
}

Task<> ParkingLot::drain(ConnectionOffsets theirs) {
  std::uint64_t room = max_drained;
  const std::vector<Entry> entries = parked_;  // the guest may be retired meanwhile
  for (std::size_t i = 0; i < entries.size(); ++i) {
    Parkable& connection = *entries[i].connection;
    const auto offset = std::ranges::find(theirs.connections, connection.id(), &ConnectionOffset::id);
    const bool is_known = offset != theirs.connections.end();
    const std::uint64_t unread = is_known ? offset->written - connection.bytes_read() : max_ended_answer_bytes;
    if (entries[i].kind == Entry::Kind::unused || unread > room) continue;
    room -= unread;
    // A connection that the agent has already closed may still have the end of a response buffered.
    Task<> given_up = is_known ? forever() : sleep_for(time_for_an_ended_answer);
    const auto drained = co_await unless(std::move(given_up), connection.drain(connection.bytes_read() + unread));
    if (is_parked_ && is_known && drained && *drained) parked_[i].kind = Entry::Kind::drained;
  }
}

void ParkingLot::note_reset() {
  for (const Entry& entry : parked_) {
    if (entry.kind == Entry::Kind::stopped) entry.connection->abandon();
  }
}

Task<Result<>> ParkingLot::attach(Entry entry, std::string_view token) {
  const std::string target = "/connections/attach?id=" + entry.connection->id();
  Task<Result<Link>> dialling =
      entry.kind == Entry::Kind::unused ? guest_.dial() : guest_.upgrade(target, attach_protocol, token);
  CO_TRY_LET(link, co_await dialling);
  CO_TRY_LET(raw, link.release());
  entry.connection->attach(std::move(raw.socket), raw.input);
  co_return {};
}

// A connection whose client has disconnected is attached too, and then closed, so that the agent sees the disconnect.
Task<> ParkingLot::unpark(std::string token) {
  const std::vector<Entry> entries = parked_;
  for (const Entry& entry : entries) {
    if (entry.kind == Entry::Kind::stopped) {
      entry.connection->unpark();
      continue;
    }
    const Result<> attached = co_await attach(entry, token);
    if (attached) continue;
    entry.connection->abandon();
    if (attached.error().code == Code::deadline_exceeded || attached.error().os_error != 0)
      break;  // the rest would too
  }
  abandon();
}

void ParkingLot::abandon() {
  for (const Entry& entry : std::exchange(parked_, {})) {
    if (entry.connection->is_parked()) entry.connection->abandon();
  }
  is_parked_ = false;
  changed_.notify();
}

}  // namespace envd::bridge
