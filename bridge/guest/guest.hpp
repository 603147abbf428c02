// Connections to one guest. Nothing here sends a caller's request twice: only dialling is tried again.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "base/task_group.hpp"
#include "bridge/guest/dialer.hpp"
#include "bridge/guest/parking_lot.hpp"
#include "rpc/http/client.hpp"

namespace envd::bridge {

class Guest;

// A connection that is not registered with the event loop, for passing to another process.
struct RawLink {
  Fd socket;
  std::string input;  // bytes already read from the socket
};

// A connection borrowed from a Guest, to the agent or through it to a port. On destruction it returns to the idle pool
// if it is reusable, and otherwise is closed gracefully.
class Link {
 public:
  Link(std::shared_ptr<Guest> guest, std::unique_ptr<http::Client> client);
  Link(Link&&) noexcept = default;
  ~Link();

  http::Client& client() { return *client_; }
  // Adds the connection's id to a request to the agent, so that the connection can survive a snapshot.
  void make_parkable(http::RequestHead& request);
  // After a 101: returns the stream of the new protocol. The link still owns it.
  Stream& upgrade();
  // An alternative to `upgrade`: transfers the socket to the caller, which must close it gracefully.
  Result<RawLink> release();
  // Gives the socket to another process of the bridge, which relays between it and `replacement`.
  std::pair<Fd, Parkable::State> detach(Fd replacement);

 private:
  friend class Guest;

  std::shared_ptr<Guest> guest_;
  std::unique_ptr<http::Client> client_;
  std::unique_ptr<Stream> upgraded_;
  ParkableStream* socket_;  // the lowest layer of client_ or upgraded_
  bool may_keep_ = true;
  bool has_tls_ = false;
  bool is_given_away_ = false;  // detached with no replacement
};

// Why an agent declined to open a tunnel.
enum class TunnelRefusal { port_closed, port_reserved, too_many_connections };
using Tunnel = std::variant<Link, TunnelRefusal>;

// Errors name the failed stage and never the guest's address, since unauthenticated clients see them.
class Guest : public std::enable_shared_from_this<Guest> {
 public:
  Guest(Address address, Duration timeout) : dialer_(std::move(address)), timeout_(timeout) {}

  const Address& address() const { return dialer_.address(); }
  // These two are for client traffic. They wait while connections are parked for a snapshot or a pause.
  Task<Result<Link>> connect();
  Task<Result<Tunnel>> open_tunnel(std::uint16_t port, std::string access_token);
  // Starts TLS on a tunnel to an HTTPS server. The tunnel identifies the server, so any certificate is accepted.
  Task<Result<>> start_tls(Link& tunnel, std::string server_name);
  // Rebuilds a link from the result of Link::detach in another process.
  Link adopt(Fd socket, const Parkable::State& state);
  Task<Result<Link>> dial() { return dial_with_retries(); }
  // A new connection on which the agent has answered a POST with 101.
  Task<Result<Link>> upgrade(std::string target, std::string_view protocol, std::string_view token);

  // Sends one small request of the bridge's own, on a new connection and with no retry. Any HTTP status is a success.
  Task<Result<http::Response>> ask(std::string method, std::string target, std::string_view token, std::string body,
                                   Duration limit);
  Task<Result<>> probe();
  // Connects without sending a request, which is enough to show that the VMM is alive.
  Task<Result<>> check_listening();

  // Run this while waiting for a response. A call may legitimately take hours, so this ends only when the agent also
  // fails to respond to /health. All waiters share one probe.
  Task<Error> until_unresponsive();
  void note_answer();
  // Ends the next time that a dial for a client fails after all its retries.
  Task<> until_unreachable() { return failed_dial_.next(); }

  void drop_idle_connections() { idle_.clear(); }
  // Call before a snapshot or a pause. Until `parking().unpark`, traffic is suspended and no bytes are in flight.
  Task<> park(std::string token);
  ParkingLot& parking() { return parking_; }
  // Records that the VMM has reset every connection, which our sockets may not show.
  void note_reset();
  Task<> until_reset() { return reset_.next(); }

  // Call when the guest was paused, moved or ended.
  void retire();
  Task<> until_retired();
  // Like until_retired, but after a pause it first gives slow clients time to read what the guest has already sent.
  Task<> until_cut_off();

 private:
  friend class Link;
  struct Idle {
    std::unique_ptr<http::Client> client;
    TimePoint until;
  };

  Task<Result<Link>> dial_once(Duration limit);
  Task<Result<Link>> dial_with_retries();
  Task<Result<Link>> dial_when_unparked();
  Task<> sleep_unless_parked(Duration duration);
  // Returns the HTTP status.
  Task<Result<int>> ask_to_upgrade(Link& link, http::RequestHead request, std::string_view protocol,
                                   std::string_view token);
  void take_back(Link& link);
  Task<> expire_idle();

  Dialer dialer_;
  Duration timeout_;
  ParkingLot parking_{*this};  // outlives the connections below
  std::vector<Idle> idle_;     // oldest first
  std::size_t closing_ = 0;
  bool unreachable_ = false;
  bool retired_ = false;
  bool retired_while_parked_ = false;
  Event retirement_;
  Event reset_;
  Event failed_dial_;
  Mutex probing_;
  Result<> health_;
  TimePoint health_known_at_;
  TaskGroup expiry_;
};

}  // namespace envd::bridge
