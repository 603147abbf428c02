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

// A connection that the loop does not watch, for another process.
struct RawLink {
  Fd socket;
  std::string input;  // that has been read from it already
};

// A connection on loan, to the agent or through it to a port. When the loan ends it is kept for the next request if
// all went cleanly, and otherwise closed gently.
class Link {
 public:
  Link(std::shared_ptr<Guest> guest, std::unique_ptr<http::Client> client);
  Link(Link&&) noexcept = default;
  ~Link();

  http::Client& client() { return *client_; }
  // Names the connection in a request to the agent, so that it can outlive a snapshot.
  void make_parkable(http::RequestHead& request);
  // After a 101: the stream of the new protocol, which stays the link's.
  Stream& upgrade();
  // Instead of that: ends the loan, and leaves it to the caller to close gently.
  Result<RawLink> release();
  // Gives the socket to another process of the bridge, which relays between it and `replacement`.
  std::pair<Fd, Parkable::State> detach(Fd replacement);

 private:
  friend class Guest;

  std::shared_ptr<Guest> guest_;
  std::unique_ptr<http::Client> client_;
  std::unique_ptr<Stream> upgraded_;
  ParkableStream* socket_;  // beneath whatever layers those two have
  bool may_keep_ = true;
  bool has_tls_ = false;
  bool is_given_away_ = false;  // with no replacement
};

// Why an agent declined to open a tunnel.
enum class TunnelRefusal { port_closed, port_reserved, too_many_connections };
using Tunnel = std::variant<Link, TunnelRefusal>;

// Errors name the stage that failed, and never the guest's address: they are shown to anyone.
class Guest : public std::enable_shared_from_this<Guest> {
 public:
  Guest(Address address, Duration timeout) : dialer_(std::move(address)), timeout_(timeout) {}

  const Address& address() const { return dialer_.address(); }
  // These two are for callers' traffic, and wait while that is parked.
  Task<Result<Link>> connect();
  Task<Result<Tunnel>> open_tunnel(std::uint16_t port, std::string access_token);
  // Puts TLS on a tunnel, for a server that speaks HTTPS. The tunnel says who that is, so any certificate will do.
  Task<Result<>> start_tls(Link& tunnel, std::string server_name);
  // What Link::detach gave in another process.
  Link adopt(Fd socket, const Parkable::State& state);
  Task<Result<Link>> dial() { return dial_patiently(); }
  // A new connection on which the agent has answered a POST with 101.
  Task<Result<Link>> upgrade(std::string target, std::string_view protocol, std::string_view token);

  // One small call of the bridge's own, on a new connection and with one attempt. Any status is a success.
  Task<Result<http::Response>> ask(std::string method, std::string target, std::string_view token, std::string body,
                                   Duration limit);
  Task<Result<>> probe();
  // One dial and no request: enough to tell that its VMM lives.
  Task<Result<>> check_listening();

  // For as long as an answer is awaited. A call may rightly take hours, so this ends only when the agent also fails
  // to answer /health. One probe serves all who wait.
  Task<Error> until_silent();
  void note_answer();
  // Ends when a caller's dial next fails for good.
  Task<> until_unreachable() { return failed_dial_.next(); }

  void drop_idle_connections() { idle_.clear(); }
  // From before a snapshot or a pause until `parking().unpark`, traffic stands still and nothing is in flight.
  Task<> park(std::string token);
  ParkingLot& parking() { return parking_; }
  // The VMM has reset every connection, perhaps with no sign at our ends.
  void note_reset();
  Task<> until_reset() { return reset_.next(); }

  // The guest was paused, moved or ended.
  void retire();
  Task<> until_retired();
  // The same, but after a pause slow clients first get time to take what had left the guest.
  Task<> until_cut_off();

 private:
  friend class Link;
  struct Idle {
    std::unique_ptr<http::Client> client;
    TimePoint until;
  };

  Task<Result<Link>> dial_once(Duration limit);
  Task<Result<Link>> dial_patiently();
  Task<Result<Link>> dial_when_unparked();
  Task<> sleep_unless_parked(Duration duration);
  // Gives the status.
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
