#include "launcher/vsock/multiplexer.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace envd::vsock {
namespace {

using Phase = Connection::Phase;

// The host's dials come from ports in [2^30, 2^31), far above those that a guest would dial.
constexpr std::uint32_t first_host_port = 1U << 30;

std::optional<std::uint32_t> parse_connect_line(std::string_view line) {
  const auto parts = words(line);
  if (parts.size() != 2 || !equals_ignoring_case(parts[0], "CONNECT")) return std::nullopt;
  return parse_integer<std::uint32_t>(parts[1]);
}

template <class T>
void set_membership(std::set<T>& set, T value, bool is_member) {
  if (is_member) {
    set.insert(value);
  } else {
    set.erase(value);
  }
}

}  // namespace

void Multiplexer::add_client(Fd socket) {
  if (streams_.size() >= max_streams_) make_room();
  if (streams_.size() >= max_streams_) {
    const HostSocket refused(std::move(socket));
  } else if (const Stream* stream = add_stream(std::move(socket))) {
    unnamed_.insert(stream->id);
  }
}

// Drops the oldest client that has not named a port, or else the oldest that has hung up with data that the guest has
// not read.
void Multiplexer::make_room() {
  if (!unnamed_.empty()) {
    remove(*unnamed_.begin());
    return;
  }
  const auto orphan =
      std::ranges::find_if(streams_, [](const auto& entry) { return entry.second.socket.has_hung_up(); });
  if (orphan == streams_.end()) return;
  queue_reset(orphan->second.connection->ports());
  drop_connection(orphan->second);
}

Multiplexer::Stream* Multiplexer::add_stream(Fd socket) {
  const Id id = ++last_added_;
  epoll_event interest{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.u64 = id}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.get(), &interest) < 0) return nullptr;
  return &streams_.try_emplace(id, id, std::move(socket)).first->second;
}

void Multiplexer::serve_sockets() {
  std::array<epoll_event, 128> events;
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    Stream& stream = streams_.at(Id{event.data.u64});  // a stream's event removes no other stream
    stream.socket.on_events(event.events);
    if (stream.connection) {
      settle(stream);
    } else {
      read_connect_line(stream);
    }
  }
}

void Multiplexer::read_connect_line(Stream& stream) {
  const auto line = stream.socket.read_line();
  if (!line && !stream.socket.input_ended()) return;
  const auto guest_port = line ? parse_connect_line(*line) : std::nullopt;
  if (!guest_port || !driver_ready_) {
    remove(stream.id);
    return;
  }
  Ports ports{.guest = *guest_port};
  do {
    ports.host = first_host_port + dial_count_++ % first_host_port;
  } while (!by_ports_.try_emplace(ports, stream.id).second);
  unnamed_.erase(stream.id);
  stream.connection = Connection::dialed_by_host(ports);
  settle(stream);
}

void Multiplexer::from_guest(const Packet& packet, const Buffers& payload) {
  unanswered_dials_ = 0;
  const auto found = by_ports_.find(packet.ports);
  if (found == by_ports_.end()) {
    if (packet.op == Op::reset || (packet.op == Op::request && accept_guest_dial(packet))) return;
    queue_reset(packet.ports);
    return;
  }
  Stream& stream = streams_.at(found->second);
  Connection& connection = *stream.connection;
  const bool awaited_answer = connection.phase() == Phase::requested;
  if (connection.receive(packet)) stream.socket.write(payload);
  if (awaited_answer && connection.phase() == Phase::open) {
    stream.socket.write_line(fmt::format("OK {}\n", packet.ports.host));
  }
  settle(stream);
}

bool Multiplexer::accept_guest_dial(const Packet& request) {
  // The last quarter is kept for the host, so that no process in the guest can cut its agent off.
  if (streams_.size() >= max_streams_ - max_streams_ / 4) return false;
  auto socket = dial_host_(request.ports.host);
  Stream* const stream = socket ? add_stream(std::move(*socket)) : nullptr;
  if (!stream) return false;
  stream->connection = Connection::dialed_by_guest(request);
  by_ports_.emplace(request.ports, stream->id);
  settle(*stream);
  return true;
}

void Multiplexer::queue_reset(Ports ports) {
  if (stray_resets_.size() < max_stray_resets) stray_resets_.push_back(ports);
}

std::optional<Packet> Multiplexer::to_guest(const Buffers& room) {
  if (!stray_resets_.empty()) {
    const Packet reset{.ports = stray_resets_.front(), .op = Op::reset};
    stray_resets_.pop_front();
    return reset;
  }
  while (can_dial() || !ready_.empty()) {
    Id id = 0;
    if (can_dial()) {
      id = *dials_.begin();
      ++unanswered_dials_;
    } else {  // streams take turns, a packet each
      const auto next = ready_.upper_bound(last_served_);
      id = last_served_ = next != ready_.end() ? *next : *ready_.begin();
    }
    Stream& stream = streams_.at(id);
    const auto packet = next_packet(stream, room);
    settle(stream);
    if (packet) return packet;
  }
  return std::nullopt;
}

std::optional<Packet> Multiplexer::next_packet(Stream& stream, const Buffers& room) {
  Connection& connection = *stream.connection;
  if (const auto op = connection.pending_control_op()) return connection.send(*op);
  const std::size_t length = stream.socket.read(room.slice(0, connection.credit()));
  if (length == 0) return std::nullopt;
  return connection.send(Op::data, length);
}

// Call after every change to a stream. Syncs the state of its socket and its connection, and updates its membership of
// `dials_` and `ready_`. It may remove the stream.
void Multiplexer::settle(Stream& stream) {
  HostSocket& socket = stream.socket;
  Connection& connection = *stream.connection;

  if (!connection.guest_may_receive()) socket.end_input();
  if (connection.credit() == 0) socket.look_for_end();  // a close needs no credit
  if (socket.input_ended()) connection.host_stopped_sending();
  if (socket.output_ended()) connection.host_stopped_receiving();
  connection.set_backlog(socket.backlog());

  if (connection.phase() == Phase::closed) {
    // The guest may have used the ports again while this stream's backlog was draining.
    const auto entry = by_ports_.find(connection.ports());
    if (entry != by_ports_.end() && entry->second == stream.id) by_ports_.erase(entry);
    if (socket.backlog() == 0) {
      remove(stream.id);
      return;
    }
  }
  if (!connection.guest_may_send() && socket.backlog() == 0) socket.end_output();

  const bool is_dial = connection.phase() == Phase::dialing;
  const bool has_packet = connection.pending_control_op() || (connection.credit() > 0 && socket.may_have_input());
  set_membership(dials_, stream.id, is_dial);
  set_membership(ready_, stream.id, has_packet && !is_dial);
}

void Multiplexer::drop_connection(Stream& stream) {
  stream.connection->forget();
  settle(stream);
}

void Multiplexer::remove(Id id) {
  unnamed_.erase(id);
  dials_.erase(id);
  ready_.erase(id);
  streams_.erase(id);
}

void Multiplexer::set_driver_ready(bool ready) {
  driver_ready_ = ready;
  while (!ready && !dials_.empty()) drop_connection(streams_.at(*dials_.begin()));
}

void Multiplexer::forget_connections() {
  stray_resets_.clear();
  unanswered_dials_ = 0;
  for (auto next = streams_.begin(); next != streams_.end();) {
    Stream& stream = (next++)->second;
    const bool guest_knew_it = stream.connection && stream.connection->phase() != Phase::dialing;
    if (guest_knew_it) drop_connection(stream);
  }
}

}  // namespace envd::vsock
