#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "rpc/http/wire.hpp"
#include "rpc/socket.hpp"

namespace envd::http {

// How long a client may stall while reading the end of a response.
inline constexpr Duration longest_stall = 2min;

// One request and its response, as a handler sees them, in any version of HTTP.
//
// Respond with respond(), or with begin(), writes and finish(). If a handler ends after begin() but before finish(),
// the response is aborted in a way that no client can mistake for a clean end.
class Exchange {
 public:
  Exchange(const Peer& peer, RequestHead request);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  const RequestHead& request() const { return request_; }
  const Peer& peer() const { return peer_; }
  // Marks the caller as authenticated, which exempts it from the limits on unauthenticated callers.
  virtual void trust() = 0;

  // The body, as Reader gives it. The first of these calls sends "100 Continue" to a client that waits for it.
  virtual std::optional<std::uint64_t> body_size() const = 0;
  virtual Task<Result<std::string_view>> read_body(std::size_t most = Reader::largest_piece) = 0;
  virtual Task<Result<std::string>> read_whole_body(std::size_t limit, Charge* charge = nullptr) = 0;

  // Sent with any response. The handler must not set Content-Length, Transfer-Encoding or Connection.
  Headers& response_headers() { return response_headers_; }
  void respond(int status, std::string_view content_type = {}, std::string_view body = {});
  void respond_json(int status, std::string_view body) { respond(status, "application/json", body); }
  // Sends the REST error body. If a response has begun, does nothing, which leaves that response aborted.
  void respond_error(const Error& error);

  // The head is sent with the first write or flush. Without a length the response is streamed.
  void begin(int status, std::optional<std::uint64_t> length = std::nullopt);
  virtual void queue(std::string_view data) = 0;
  virtual Task<Result<>> write(std::string_view data) = 0;
  virtual Task<Result<>> flush() = 0;
  virtual void finish() = 0;

  // 0 until a response has begun.
  int status() const { return status_; }
  bool finished() const { return finished_; }

  // For what needs a connection of its own. Null in HTTP/2, which only the bridge serves.
  virtual class Http1Exchange* http1() { return nullptr; }

 protected:
  // Called before a response that is sent without reading the rest of the request body.
  virtual void skip_body() {}
  virtual void send_head(std::optional<std::uint64_t> length) = 0;

  Headers response_headers_;
  bool sends_body_;
  bool finished_ = false;
  int status_ = 0;

 private:
  const Peer& peer_;
  RequestHead request_;
};

}  // namespace envd::http
