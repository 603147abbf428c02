// What a handler gets. A REST handler answers through `exchange`, or returns an error. An RPC handler takes a typed
// request and gives a typed result, and never sees HTTP.
//
// A handler is cancelled if its client leaves, its deadline passes, or the token that let it in is replaced.
#pragma once

#include <optional>
#include <string_view>

#include "agent/agent.hpp"
#include "rpc/connect/server_call.hpp"
#include "rpc/http/http1_exchange.hpp"
#include "rpc/http/url.hpp"

namespace envd::agent {

// How a request got in, if not by one of the agent's own listeners.
struct Entrance {
  bool is_code_port = false;  // which has the code routes alone
  bool is_trusted = false;    // it needs no token, and acts as the default user
};

struct Call {
  // The Basic user, or else the default one.
  Result<User> user() const;
  // Reads a REST call's JSON body, within the limits. An empty body changes nothing.
  Task<Result<>> read_json(MessageRef message);
  // By default outside the memory budget: /init must work however full that is, and is read before any token is proved.
  Task<Result<>> read_json(MessageRef message, std::size_t limit, Charge* charge = nullptr);
  // 200, with the message in plain_json.
  void respond_json(MessageRef message);

  Agent& agent;
  http::Http1Exchange& exchange;
  http::Query query;
  std::string parameter;  // what stood for {...} in the route's path, decoded
  std::optional<User> named_user;
  TimePoint deadline = TimePoint::max();
  rpc::ServerCall* rpc = nullptr;
  Entrance entrance;
  bool is_by_token = false;
  std::string resumed_state;  // see resumable.hpp
};

// The messages of a server's stream.
template <class T>
class Replies {
 public:
  explicit Replies(rpc::ServerCall& call) : call_(call) {}

  // Leaves with whatever is sent or flushed next, or at the end of the call.
  void queue(const T& message) { call_.queue(message); }
  // Waits until the client has taken it.
  Task<Result<>> send(const T& message) { return call_.send(message); }
  Task<Result<>> flush() { return call_.flush(); }
  // After this much silence, the handler sends a keepalive.
  Duration keepalive_interval() const { return call_.keepalive_interval(); }

 private:
  rpc::ServerCall& call_;
};

// The messages of a client's stream.
template <class T>
class Requests {
 public:
  explicit Requests(rpc::ServerCall& call) : call_(call) {}

  // False at the end.
  Task<Result<bool>> next(T& message) {
    message = {};
    return call_.read_next(message);
  }

 private:
  rpc::ServerCall& call_;
};

// A unary answer that is one repeated field, sent in parts. An error after the first part cuts the answer.
template <class T>
class Pages {
 public:
  explicit Pages(rpc::ServerCall& call) : call_(call) {}
  Task<Result<>> send(const T& page) { return call_.send_page(page); }
  // Instead, for an answer of one part: it then has a length, and leaves in one packet.
  void send_only(const T& page) { call_.queue(page); }

 private:
  rpc::ServerCall& call_;
};

}  // namespace envd::agent
