// Multiplexes many streams, each with a Unix socket on the host, over the guest's one flow of packets.
//
// The host's side is Firecracker's protocol. A client sends "CONNECT <guest port>\n", and gets "OK <host port>\n" and
// then the stream, or else end-of-file. Packets for the guest are made only when it has a buffer for one, and data
// stays in the client's socket until then. So a stalled guest causes backpressure, and nothing accumulates here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "base/fd.hpp"
#include "launcher/vsock/buffers.hpp"
#include "launcher/vsock/connection.hpp"
#include "launcher/vsock/host_socket.hpp"
#include "launcher/vsock/packet.hpp"

namespace envd::vsock {

class Multiplexer {
 public:
  // Connects, without blocking, to whatever serves a port of the host.
  using Dialer = std::function<Result<Fd>(std::uint32_t port)>;

  // A sent request cannot be withdrawn. So an unresponsive guest, such as a paused one, is sent only this many. Later
  // connects wait here, and are dropped if their client disconnects.
  static constexpr std::size_t max_unanswered_dials = 16;
  // Queued resets for packets that belong to no connection. More are dropped, and the guest then times out instead.
  static constexpr std::size_t max_stray_resets = 1024;

  Multiplexer(Fd epoll, std::size_t max_streams, Dialer dial_host)
      : epoll_(std::move(epoll)), max_streams_(max_streams), dial_host_(std::move(dial_host)) {}

  // Takes a non-blocking socket. At the stream limit it evicts a client that has sent no CONNECT line or has hung up.
  // If there is none, the new socket is closed.
  void add_client(Fd socket);
  // Readable when serve_sockets has work.
  int epoll() const { return epoll_.get(); }
  void serve_sockets();

  // `payload` has the packet's length.
  void from_guest(const Packet& packet, const Buffers& payload);
  bool may_have_packet() const { return !stray_resets_.empty() || can_dial() || !ready_.empty(); }
  // The guest's next packet, whose payload has been put into `room`. That must not be empty.
  std::optional<Packet> to_guest(const Buffers& room);

  // Without a driver, dials are refused. There is none at first.
  void set_driver_ready(bool ready);
  // The guest has lost its connections. Their clients get what it had sent, and then end-of-file.
  void forget_connections();

  std::size_t stream_count() const { return streams_.size(); }

 private:
  using Id = std::uint64_t;  // assigned in increasing order, and never reused
  struct Stream {
    Stream(Id number, Fd client) : id(number), socket(std::move(client)) {}

    Id id;
    HostSocket socket;
    std::optional<Connection> connection;  // none until the client has named a port
  };

  void make_room();
  Stream* add_stream(Fd socket);
  void read_connect_line(Stream& stream);
  bool accept_guest_dial(const Packet& request);
  void queue_reset(Ports ports);
  bool can_dial() const { return !dials_.empty() && unanswered_dials_ < max_unanswered_dials; }
  static std::optional<Packet> next_packet(Stream& stream, const Buffers& room);
  void settle(Stream& stream);
  void drop_connection(Stream& stream);
  void remove(Id id);

  Fd epoll_;
  std::size_t max_streams_;
  Dialer dial_host_;
  bool driver_ready_ = false;

  std::map<Id, Stream> streams_;
  std::map<Ports, Id> by_ports_;  // those that are not closed
  std::set<Id> unnamed_;          // whose CONNECT line is yet to come
  std::set<Id> dials_;            // whose request is yet to be sent
  std::set<Id> ready_;            // with some other packet for the guest
  std::deque<Ports> stray_resets_;

  Id last_added_ = 0;
  Id last_served_ = 0;
  std::uint32_t dial_count_ = 0;
  std::size_t unanswered_dials_ = 0;  // requests since the guest's last packet of any kind
};

}  // namespace envd::vsock
