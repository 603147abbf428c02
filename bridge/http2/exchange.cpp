#include "bridge/http2/exchange.hpp"

namespace envd::bridge::http2 {
namespace {

Error stream_reset() { return fail(Code::canceled, "the client reset the stream"); }

}  // namespace

Exchange::Exchange(Session& session, StreamState& stream, const Peer& peer, Request request,
                   http::Callers::Caller& caller, http::Callers::Caller& connection)
    : http::Exchange(peer, std::move(request.head)),
      session_(session),
      stream_(stream),
      caller_(caller),
      connection_(connection),
      body_size_(request.body_size),
      expects_100_continue_(stream.has_body && this->request().headers.has_token("Expect", "100-continue")) {}

void Exchange::trust() {
  caller_.trust();
  connection_.trust();
  if (!std::exchange(stream_.is_trusted, true)) session_.widen_window(stream_);
}

Task<Result<std::string_view>> Exchange::read_body(std::size_t most) {
  if (std::exchange(expects_100_continue_, false) && status_ == 0) session_.send_head(stream_, 100, {}, true);
  if (piece_taken_ == piece_.size()) {
    std::string().swap(piece_);
    piece_taken_ = 0;
    while (stream_.input.empty() && !stream_.input_ended && !stream_.is_closed) co_await stream_.changed.wait();
    if (stream_.input.empty() && !stream_.input_ended) co_return stream_reset();
    piece_.swap(stream_.input);
  }
  const std::string_view piece = std::string_view(piece_).substr(piece_taken_, most);
  piece_taken_ += piece.size();
  session_.note_input_taken(stream_, piece.size());
  co_return piece;
}

Task<Result<std::string>> Exchange::read_whole_body(std::size_t limit, Charge* charge) {
  return http::collect_body(*this, limit, charge, [this](std::size_t held) {
    collected_ = held;
    stream_.changed.notify();
  });
}

void Exchange::send_head(std::optional<std::uint64_t> length) {
  announced_ = length;
  if (length) response_headers_.set("Content-Length", std::to_string(*length));
  session_.send_head(stream_, status_, response_headers_, sends_body_);
}

void Exchange::queue(std::string_view data) {
  if (!sends_body_ || data.empty() || stream_.is_closed) return;
  written_ += data.size();
  stream_.output += data;
  stream_.changed.notify();
  session_.note_output(stream_);
}

Task<Result<>> Exchange::write(std::string_view data) {
  queue(data);
  return flush();
}

Task<Result<>> Exchange::flush() {
  while (!stream_.unsent().empty() && !stream_.is_closed) co_await stream_.changed.wait();
  if (stream_.is_closed && !stream_.answer_sent) co_return stream_reset();
  co_return {};
}

void Exchange::finish() {
  finished_ = !sends_body_ || announced_.value_or(written_) == written_;
  stream_.output_ended = finished_;
  session_.note_output(stream_);
}

Task<> Exchange::until_client_disconnects() {
  while (!stream_.is_closed || stream_.answer_sent) {
    // The output counts twice, since the handler holds its own copy while it waits.
    caller_.charge(2 * stream_.head.size() + stream_.input.capacity() + piece_.capacity() + collected_ +
                   2 * stream_.output.capacity());
    co_await stream_.changed.wait();
  }
}

Task<> Exchange::conclude() {
  co_await next_turn();  // so that an aborted response's headers are sent before RST_STREAM
  while (!stream_.is_closed && (finished_ || !stream_.unsent().empty())) {
    const std::size_t before = stream_.unsent().size();
    const bool has_news = co_await within(http::longest_stall, stream_.changed.next());
    if (!has_news && stream_.unsent().size() == before) co_return;
  }
}

}  // namespace envd::bridge::http2
