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
struct RequestOrigin {
  bool is_code_port = false;  // the code port serves only the code routes
  bool is_trusted = false;    // the request needs no token, and acts as the default user
};

struct Call {
  // The Basic user, or else the default one.
  Result<User> user() const;
  // Reads a REST call's JSON body, within the limits. An empty body changes nothing.
  Task<Result<>> read_json(MessageRef message);
  // Without a `charge`, the body is outside the memory budget: /init must work even when that is full, and its body is
  // read before the client is authenticated.
  Task<Result<>> read_json(MessageRef message, std::size_t limit, Charge* charge = nullptr);
  // 200, with the message in plain_json.
  void respond_json(MessageRef message);

  Agent& agent;
  http::Http1Exchange& exchange;
  http::Query query;
  std::string parameter;  // the value of {...} in the route's path, decoded
  std::optional<User> named_user;
  TimePoint deadline = TimePoint::max();
  rpc::ServerCall* rpc = nullptr;
  RequestOrigin entrance;
  bool is_by_token = false;
  std::string resumed_state;  // see resumable.hpp
};

// The messages of a server's stream.
template <class T>
class Replies {
 public:
  explicit Replies(rpc::ServerCall& call) : call_(call) {}

  // Buffers the message until the next send or flush, or the end of the call.
  void queue(const T& message) { call_.queue(message); }
  // Waits until the message is written, so a slow client causes backpressure.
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

// A unary response that is one repeated field, sent in pages. An error after the first page truncates the response.
template <class T>
class Pages {
 public:
  explicit Pages(rpc::ServerCall& call) : call_(call) {}
  Task<Result<>> send(const T& page) { return call_.send_page(page); }
  // Replaces `send` for a response of one page, which then has a Content-Length and goes out in one packet.
  void send_only(const T& page) { call_.queue(page); }

 private:
  rpc::ServerCall& call_;
};

}  // namespace envd::agent
