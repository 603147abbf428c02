#pragma once

#include <memory>

#include "bridge/http2/session.hpp"
#include "rpc/http/callers.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge::http2 {

// One request on an HTTP/2 stream. A write waits for the client's flow-control window, and a read opens ours by the
// bytes consumed, so backpressure reaches whatever the handler talks to.
class Exchange final : public http::Exchange {
 public:
  // A stream that authenticates also marks its `connection` as authenticated, but not the other streams on it.
  Exchange(Session& session, StreamState& stream, const Peer& peer, Request request, http::Callers::Caller& caller,
           http::Callers::Caller& connection);

  void trust() override;
  std::optional<std::uint64_t> body_size() const override { return body_size_; }
  Task<Result<std::string_view>> read_body(std::size_t most = http::Reader::largest_piece) override;
  Task<Result<std::string>> read_whole_body(std::size_t limit, Charge* charge = nullptr) override;
  void queue(std::string_view data) override;
  Task<Result<>> write(std::string_view data) override;
  Task<Result<>> flush() override;
  void finish() override;

  // Also keeps the client's memory accounting up to date while it waits.
  Task<> until_client_disconnects();
  // Call after the handler: sends what is left while the client keeps reading. An incomplete response is then reset.
  Task<> conclude();

 private:
  void send_head(std::optional<std::uint64_t> length) override;

  Session& session_;
  StreamState& stream_;
  http::Callers::Caller& caller_;
  http::Callers::Caller& connection_;
  std::optional<std::uint64_t> body_size_;
  bool expects_100_continue_;
  std::string piece_;  // the input that the last read_body returned a view of
  std::size_t piece_taken_ = 0;
  std::size_t collected_ = 0;
  std::optional<std::uint64_t> announced_;
  std::uint64_t written_ = 0;
};

}  // namespace envd::bridge::http2
