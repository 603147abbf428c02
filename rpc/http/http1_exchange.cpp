#include "rpc/http/http1_exchange.hpp"

#include <sys/ioctl.h>

#include "base/time.hpp"

namespace envd::http {

constexpr Duration hangup_interval = 1s;

Http1Exchange::Http1Exchange(Wire& wire, const Peer& peer, RequestHead head)
    : Exchange(peer, std::move(head)),
      wire_(wire),
      expects_100_continue_(request().version == 11 && !wire.in.body_done() &&
                            request().headers.has_token("Expect", "100-continue")),
      keep_alive_(!request().headers.has_token("Connection", "close") &&
                  (request().version == 11 || request().headers.has_token("Connection", "keep-alive"))) {}

void Http1Exchange::trust() {
  if (on_trust_) on_trust_();
}

Task<Result<>> Http1Exchange::send_100_continue() {
  if (!expects_100_continue_ || status_ != 0) co_return {};
  expects_100_continue_ = false;
  wire_.out.begin("HTTP/1.1 100 Continue", Headers(), std::nullopt);
  co_return co_await flush();
}

Task<Result<std::string_view>> Http1Exchange::read_body(std::size_t most) {
  CO_TRY(co_await send_100_continue());
  co_return co_await wire_.in.read_body(most);
}

Task<Result<std::string>> Http1Exchange::read_whole_body(std::size_t limit, Charge* charge) {
  if (body_size().value_or(0) <= limit) CO_TRY(co_await send_100_continue());
  co_return co_await wire_.in.read_whole_body(limit, charge);
}

Task<Result<std::size_t>> Http1Exchange::splice_body(Stream& pipe, std::size_t most) {
  CO_TRY(co_await send_100_continue());
  co_return co_await wire_.in.splice_body(pipe, most);
}

// If part of the body has not arrived, disable keep-alive: it could not be told apart from the next request.
void Http1Exchange::skip_body() {
  if (!wire_.in.skip_buffered_body()) keep_alive_ = false;
}

void Http1Exchange::send_head(std::optional<std::uint64_t> length) {
  std::optional<Framing> framing;
  if (length) {
    framing = Framing{Framing::Kind::length, *length};
  } else if (sends_body_) {
    streamed_ = true;
    framing = Framing{request().version == 11 ? Framing::Kind::chunked : Framing::Kind::until_close};
    if (request().version == 10) keep_alive_ = false;
  }
  // The server drains a short unread body after the response. For any other, send "Connection: close" now.
  if (!wire_.in.body_done() && (expects_100_continue_ || body_size() > Reader::largest_piece)) keep_alive_ = false;
  if (!keep_alive_ || request().version == 10)
    response_headers_.set("Connection", keep_alive_ ? "keep-alive" : "close");
  wire_.out.begin(fmt::format("HTTP/1.1 {} {}", status_, reason_phrase(status_)), response_headers_, framing);
}

void Http1Exchange::queue(std::string_view data) {
  if (sends_body_) wire_.out.queue(data);
}

Task<Result<>> Http1Exchange::write(std::string_view data) { return wire_.out.write(sends_body_ ? data : ""); }

Task<Result<>> Http1Exchange::write_file(std::shared_ptr<const Fd> file, std::uint64_t offset, std::uint64_t count) {
  return wire_.out.write_file(std::move(file), offset, sends_body_ ? count : 0);
}

void Http1Exchange::finish() { finished_ = !sends_body_ || wire_.out.end(); }

std::size_t Http1Exchange::backlog() const {
  int in_kernel = 0;
  ::ioctl(wire_.stream->fd(), TIOCOUTQ, &in_kernel);
  return wire_.out.unsent() + in_kernel;
}

Task<Result<std::unique_ptr<Stream>>> Http1Exchange::upgrade(std::string protocol) {
  status_ = 101;
  response_headers_.set("Connection", "Upgrade");
  response_headers_.set("Upgrade", protocol);
  wire_.out.begin("HTTP/1.1 101 Switching Protocols", response_headers_, std::nullopt);
  CO_TRY(co_await flush());
  co_return wire_.release();
}

Task<> Http1Exchange::until_client_disconnects(Duration half_close_timeout) {
  // A blocked handler does not read far enough to see end-of-file, so poll for a truncated body.
  for (bool was_cut = false; wire_.stream && !wire_.in.body_done();) {
    const bool closed = co_await within(hangup_interval, wire_.in.until_peer_closes());
    if (closed || !wire_.stream || wire_.in.body_done()) break;
    if (was_cut) co_return;  // the handler has had time to notice and report it
    was_cut = wire_.in.body_is_cut();
  }
  co_await wire_.in.until_peer_closes();
  // During a streamed response, end-of-file means that the client left. Otherwise it may be a half-close, so wait while
  // the response makes progress.
  for (std::uint64_t taken = -1; !streamed_ && std::exchange(taken, wire_.out.body_size()) != wire_.out.body_size();) {
    co_await sleep_for(half_close_timeout);
  }
}

}  // namespace envd::http
