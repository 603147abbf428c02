#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/budget.hpp"
#include "base/buffer.hpp"
#include "base/stream.hpp"
#include "rpc/http/parser.hpp"

namespace envd::http {

// The incoming half of an HTTP/1 connection, on either side. It holds no buffer while it waits. Any call but
// splice_body may be cancelled and made again without losing input. If the peer closes mid-message, the error is
// `canceled`.
class Reader {
 public:
  static constexpr std::size_t largest_piece = 256 << 10;

  struct State {
    std::string input;
    Framing framing;
    std::uint64_t remaining = 0;
    bool body_done = true;
    std::optional<std::uint64_t> left_in_chunk;
    void describe(Fields& f) {
      f.bytes(1, "input", input).add(2, "framing", framing).add(3, "remaining", remaining);
      f.add(4, "body_done", body_done).add(5, "left_in_chunk", left_in_chunk);
    }
  };

  explicit Reader(Stream& stream) : stream_(stream) {}
  // In saved_connection.cpp.
  Result<State> save() const;
  void adopt(const State& state);

  // Waits for the first byte of the next message; false if the peer closes instead.
  Task<bool> has_more();
  // Peeks at the input, waiting only for as many bytes as it needs to decide.
  Task<bool> starts_with(std::string_view prefix);
  Task<Result<RequestHead>> read_request(std::size_t head_limit);
  Task<Result<ResponseHead>> read_response(std::size_t head_limit, bool to_head_request);

  // The size that the last head announced, if any.
  std::optional<std::uint64_t> body_size() const;
  bool body_done() const { return body_done_; }
  // The next piece, valid until the next call; empty at the end.
  Task<Result<std::string_view>> read_body(std::size_t most = largest_piece);
  // Past `limit`, the error has status 413.
  // With a charge, the bytes are added to it as they arrive.
  Task<Result<std::string>> read_whole_body(std::size_t limit, Charge* charge = nullptr);
  // Moves the next piece into a pipe, without copying where the framing allows. Returns its size; 0 at the end.
  Task<Result<std::size_t>> splice_body(Stream& pipe, std::size_t most);
  // While this holds, splice_body has taken a piece that it would lose if it were cancelled.
  bool is_copying_to_pipe() const { return copies_to_pipe_ > 0; }
  // Drops what has already arrived of the body, and tells whether that was all of it.
  bool skip_buffered_body();

  // Whether the peer has closed, and what it sent does not complete the body. That input can still be read afterwards.
  bool body_is_cut();

  // Waits for the body to be read, then for end-of-file. A request that comes meanwhile is kept for later.
  Task<> until_peer_closes();
  // Whether the last message ended cleanly, and nothing has come after it: no stray bytes, no end-of-file.
  bool is_idle();
  // Returns the bytes that came after the last message, and stops using the stream.
  std::string release();

  // About how much memory this peer's input takes. `on_growth` is called when that may have risen.
  std::size_t footprint() const;
  std::function<void()> on_growth;

 private:
  std::string_view buffered() const { return buffer_.first(end_).substr(begin_); }
  void resize_buffer(std::size_t capacity);
  void shrink_buffer();
  Task<Result<std::size_t>> fill(std::size_t wanted);
  Task<Result<>> read_head(Parser::Side side, std::size_t limit);
  void expect_body(Framing framing);
  Result<std::string_view> take_buffered_body(std::size_t most);
  void count_body(std::size_t bytes);
  void end_body();
  bool read_ahead_to_end();

  Stream& stream_;
  Buffer buffer_{0};
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::string read_ahead_;  // separate from buffer_, of which a handler may hold a view

  std::unique_ptr<Parser> parser_;
  bool in_head_ = false;
  std::size_t head_footprint_ = 0;
  std::size_t collected_ = 0;
  Framing framing_;
  std::uint64_t remaining_ = 0;
  bool body_done_ = true;
  Event body_ended_;
  std::size_t copies_to_pipe_ = 0;
  bool released_ = false;
};

// Implements `read_whole_body` for any source with `body_size` and `read_body`. Calls `on_growth` with the memory held.
template <class Source, class Callback>
Task<Result<std::string>> collect_body(Source& source, std::size_t limit, Charge* charge, Callback on_growth) {
  std::string body;
  for (bool fits = source.body_size().value_or(0) <= limit; fits;) {
    CO_TRY_LET(piece, co_await source.read_body(64 << 10));
    if (piece.empty()) co_return body;
    fits = body.size() + piece.size() <= limit;
    if (fits && charge) CO_TRY(charge->add(piece.size(), "this message"));
    if (fits) body += piece;
    on_growth(body.capacity());
  }
  co_return fail(Code::invalid_argument, "the body is larger than the limit of {} bytes", limit).with_status(413);
}

}  // namespace envd::http
