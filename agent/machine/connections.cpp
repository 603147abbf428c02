// The agent's side of rpc/parking.hpp.
#include "agent/machine/handlers.hpp"

namespace envd::agent {
namespace {

constexpr std::size_t longest_id = 64;
constexpr std::size_t largest_request = 256 << 10;
// How long to wait for the request that names a connection, which a VMM may deliver after the request to park it.
constexpr Duration time_to_appear = 1s;
constexpr Duration time_to_drain = 5s;

std::shared_ptr<Parkable> find_connection(const Agent& agent, std::string_view id) {
  const auto found = agent.connections.find(id);
  return found == agent.connections.end() ? nullptr : found->second->shared_from_this();
}

}  // namespace

void name_connection(Call& call) {
  const std::string_view id = call.exchange.request().headers.get(connection_header);
  if (id.empty() || id.size() > longest_id) return;
  if (const auto* stream = dynamic_cast<ParkableStream*>(&call.exchange.stream())) {
    stream->parkable().enter(call.agent.connections, id);
  }
}

void abandon_parked_connections(Agent& agent) {
  for (const auto& [id, connection] : agent.connections) {
    if (connection->is_parked()) connection->abandon();
  }
}

Task<Result<>> park_connections(Call& call) {
  ConnectionOffsets theirs;
  CO_TRY(co_await call.read_json(theirs, largest_request));
  const TimePoint start = Clock::now();
  ConnectionOffsets ours;
  for (const ConnectionOffset& offset : theirs.connections) {
    while (!call.agent.connections.contains(offset.id) && Clock::now() < start + time_to_appear)
      co_await sleep_for(2ms);
    const std::shared_ptr<Parkable> connection = find_connection(call.agent, offset.id);
    if (!connection) continue;
    connection->park();
    const std::uint64_t written = co_await connection->written();
    const auto drained = co_await within(start + time_to_drain - Clock::now(), connection->drain(offset.written));
    if (drained && *drained) {
      ours.connections.push_back({offset.id, static_cast<std::int64_t>(written)});
    } else {
      connection->unpark();
    }
  }
  call.respond_json(ours);
  co_return {};
}

Task<Result<>> attach_connection(Call& call) {
  CO_TRY(require_upgrade(call, attach_protocol));
  const std::shared_ptr<Parkable> connection = find_connection(call.agent, call.query.get("id"));
  if (!connection || !connection->is_parked()) co_return fail(Code::not_found, "no connection with that id is parked");
  CO_TRY_LET(stream, co_await call.exchange.upgrade(std::string(attach_protocol)));
  CO_TRY_LET(socket, duplicate(stream->fd()));
  connection->attach(std::move(socket));
  co_return {};
}

}  // namespace envd::agent
