#pragma once

#include <memory>

#include "bridge/http2/session.hpp"
#include "rpc/http/callers.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge::http2 {

// A write waits until the client's window has taken it, and a read opens ours by what it took. So flow control reaches
// whatever the handler talks to.
class Exchange final : public http::Exchange {
 public:
  // A stream that proves a token vouches for its `connection` too, but not for the other streams there.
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

  // Keeps the caller's charge up to date meanwhile.
  Task<> until_client_leaves();
  // After the handler: sends what is left for as long as the client takes any, and resets an answer that is not whole.
  Task<> conclude();

 private:
  void send_head(std::optional<std::uint64_t> length) override;

  Session& session_;
  StreamState& stream_;
  http::Callers::Caller& caller_;
  http::Callers::Caller& connection_;
  std::optional<std::uint64_t> body_size_;
  bool expects_100_continue_;
  std::string piece_;  // of the input, lent to the handler
  std::size_t piece_taken_ = 0;
  std::size_t collected_ = 0;
  std::optional<std::uint64_t> announced_;
  std::uint64_t written_ = 0;
};

}  // namespace envd::bridge::http2
