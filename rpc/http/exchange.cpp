#include "rpc/http/exchange.hpp"

#include <sys/ioctl.h>

#include "base/time.hpp"
#include "rpc/errors.hpp"
#include "rpc/http/date.hpp"

namespace envd::http {

constexpr Duration hangup_interval = 1s;

Exchange::Exchange(Wire& wire, const Peer& peer, RequestHead request)
    : wire_(wire),
      peer_(peer),
      request_(std::move(request)),
      awaits_invitation_(request_.version == 11 && !wire.in.body_done() &&
                         request_.headers.has_token("Expect", "100-continue")),
      keep_alive_(!request_.headers.has_token("Connection", "close") &&
                  (request_.version == 11 || request_.headers.has_token("Connection", "keep-alive"))),
      sends_body_(request_.method != "HEAD") {}

void Exchange::trust() {
  if (on_trust_) on_trust_();
}

Task<Result<>> Exchange::invite_body() {
  if (!awaits_invitation_ || status_ != 0) co_return {};
  awaits_invitation_ = false;
  wire_.out.begin("HTTP/1.1 100 Continue", Headers(), std::nullopt);
  co_return co_await flush();
}

Task<Result<std::string_view>> Exchange::read_body(std::size_t most) {
  CO_TRY(co_await invite_body());
  co_return co_await wire_.in.read_body(most);
}

Task<Result<std::string>> Exchange::read_whole_body(std::size_t limit, Charge* charge) {
  if (body_size().value_or(0) <= limit) CO_TRY(co_await invite_body());
  co_return co_await wire_.in.read_whole_body(limit, charge);
}

Task<Result<std::size_t>> Exchange::splice_body(Stream& pipe, std::size_t most) {
  CO_TRY(co_await invite_body());
  co_return co_await wire_.in.splice_body(pipe, most);
}

void Exchange::respond(int status, std::string_view content_type, std::string_view body) {
  if (!content_type.empty()) response_headers_.set("Content-Type", content_type);
  // A 401 must have a challenge, and Java's client throws without one. Basic would make browsers ask for a password.
  if (status == 401 && !response_headers_.find("WWW-Authenticate")) {
    response_headers_.add("WWW-Authenticate", "X-Access-Token");
  }
  // What the client still has to send cannot be told from its next request.
  if (!wire_.in.skip_buffered_body()) keep_alive_ = false;
  begin(status, body.size());
  queue(body);
  finish();
}

void Exchange::respond_error(const Error& error) {
  if (status_ != 0) return;
  response_headers_.set("X-Content-Type-Options", "nosniff");
  respond(rest_status(error), "application/json; charset=utf-8", rest_error_body(error));
}

void Exchange::begin(int status, std::optional<std::uint64_t> length) {
  status_ = status;
  std::optional<Framing> framing;
  if (status == 204 || status == 304) {
    sends_body_ = false;
  } else if (length) {
    framing = Framing{Framing::Kind::length, *length};
  } else if (sends_body_) {
    streamed_ = true;
    framing = Framing{request_.version == 11 ? Framing::Kind::chunked : Framing::Kind::until_close};
    if (request_.version == 10) keep_alive_ = false;
  }
  // The server reads a short rest of the body after the answer. Of any other, the client must be told now.
  if (!wire_.in.body_done() && (awaits_invitation_ || body_size() > Reader::largest_piece)) keep_alive_ = false;
  if (!keep_alive_ || request_.version == 10) response_headers_.set("Connection", keep_alive_ ? "keep-alive" : "close");
  if (!response_headers_.find("Date")) response_headers_.add("Date", format_date(Timestamp::now().seconds));
  wire_.out.begin(fmt::format("HTTP/1.1 {} {}", status, reason_phrase(status)), response_headers_, framing);
  response_headers_ = {};  // a stream may stay open for days
}

void Exchange::queue(std::string_view data) {
  if (sends_body_) wire_.out.queue(data);
}

Task<Result<>> Exchange::write(std::string_view data) { return wire_.out.write(sends_body_ ? data : ""); }

Task<Result<>> Exchange::write_file(std::shared_ptr<const Fd> file, std::uint64_t offset, std::uint64_t count) {
  return wire_.out.write_file(std::move(file), offset, sends_body_ ? count : 0);
}

void Exchange::finish() { finished_ = !sends_body_ || wire_.out.end(); }

std::size_t Exchange::backlog() const {
  int in_kernel = 0;
  ::ioctl(wire_.stream->fd(), TIOCOUTQ, &in_kernel);
  return wire_.out.unsent() + in_kernel;
}

Task<Result<std::unique_ptr<Stream>>> Exchange::upgrade(std::string protocol) {
  status_ = 101;
  response_headers_.set("Connection", "Upgrade");
  response_headers_.set("Upgrade", protocol);
  wire_.out.begin("HTTP/1.1 101 Switching Protocols", response_headers_, std::nullopt);
  CO_TRY(co_await flush());
  co_return wire_.release();
}

Task<> Exchange::until_client_leaves(Duration patience) {
  // A handler that is held up does not read as far as the end-of-file behind its body.
  for (bool was_cut = false; wire_.stream && !wire_.in.body_done();) {
    const bool closed = co_await within(hangup_interval, wire_.in.until_peer_closes());
    if (closed || !wire_.stream || wire_.in.body_done()) break;
    if (was_cut) co_return;  // it has had time to find that out by itself, and say so
    was_cut = wire_.in.body_is_cut();
  }
  co_await wire_.in.until_peer_closes();
  // During a streamed answer, end-of-file can only mean that the client left.
  for (std::uint64_t taken = -1; !streamed_ && std::exchange(taken, wire_.out.body_size()) != wire_.out.body_size();) {
    co_await sleep_for(patience);
  }
}

}  // namespace envd::http
