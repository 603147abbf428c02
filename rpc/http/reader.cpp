#include "rpc/http/reader.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/counted.hpp"

namespace envd::http {
namespace {

constexpr std::size_t head_piece = 4096;
constexpr std::size_t max_read_ahead = 16 << 10;

Error cut_short(std::string_view part, int errno_value = 0) {
  return {Code::canceled, fmt::format("the connection closed before the end of the {}", part), errno_value};
}

bool is_full(const Stream& pipe) {
  pollfd room{pipe.fd(), POLLOUT, 0};
  return ::poll(&room, 1, 0) == 0;
}

}  // namespace

void Reader::resize_buffer(std::size_t capacity) {
  Buffer next(capacity);
  end_ = buffered().copy(next.space().data(), capacity);
  begin_ = 0;
  buffer_ = std::move(next);
}

void Reader::shrink_buffer() {
  if (buffer_.size() > 2 * buffered().size()) resize_buffer(buffered().size());
}

Task<Result<std::size_t>> Reader::fill(std::size_t wanted) {
  co_await share_loop();
  while (true) {
    wanted = std::max(wanted, read_ahead_.size());
    if (begin_ == end_) begin_ = end_ = 0;
    if (buffer_.size() - end_ < wanted) resize_buffer(buffered().size() + wanted);
    const std::span<char> space = buffer_.space().subspan(end_, wanted);
    Transfer got{.bytes = read_ahead_.copy(space.data(), wanted)};
    std::string().swap(read_ahead_);
    if (got.bytes == 0) got = stream_.try_read(space);
    end_ += got.bytes;
    if (got.would_block()) shrink_buffer();
    if (on_growth) on_growth();
    if (got.error == 0) co_return got.bytes;
    if (!got.would_block()) co_return os_error(got.error, "read").with_code(Code::canceled);
    co_await stream_.readable();
  }
}

Task<bool> Reader::has_more() {
  head_footprint_ = collected_ = 0;
  if (!buffered().empty()) co_return true;
  const auto got = co_await fill(head_piece);
  co_return got && *got > 0;
}

Task<bool> Reader::starts_with(std::string_view prefix) {
  while (buffered().size() < prefix.size() && prefix.starts_with(buffered())) {
    const auto got = co_await fill(head_piece);
    if (!got || *got == 0) break;
  }
  co_return buffered().starts_with(prefix);
}

Task<Result<>> Reader::read_head(Parser::Side side, std::size_t limit) {
  if (!std::exchange(in_head_, true)) parser_ = std::make_unique<Parser>(side, limit);
  while (true) {
    std::string_view input = buffered();
    CO_TRY_LET(complete, parser_->feed_head(input));
    begin_ = end_ - input.size();
    head_footprint_ = parser_->head_footprint();
    if (complete) break;
    CO_TRY_LET(got, co_await fill(head_piece));
    if (got == 0) co_return cut_short("head");
  }
  in_head_ = false;
  if (buffered().empty()) shrink_buffer();
  if (on_growth) on_growth();
  co_return {};
}

void Reader::expect_body(Framing framing) {
  framing_ = framing;
  remaining_ = framing.length;
  body_done_ = framing.kind == Framing::Kind::length && framing.length == 0;
  if (framing.kind != Framing::Kind::chunked) parser_.reset();
}

Task<Result<RequestHead>> Reader::read_request(std::size_t head_limit) {
  CO_TRY(co_await read_head(Parser::Side::request, head_limit));
  CO_TRY(parser_->check_host());
  RequestHead head = parser_->take_request();
  expect_body(parser_->framing());
  co_return head;
}

Task<Result<ResponseHead>> Reader::read_response(std::size_t head_limit, bool to_head_request) {
  CO_TRY(co_await read_head(Parser::Side::response, head_limit));
  ResponseHead head = parser_->take_response();
  const bool bodiless = to_head_request || head.status < 200 || head.status == 204 || head.status == 304;
  expect_body(bodiless ? Framing() : parser_->framing());
  co_return head;
}

std::optional<std::uint64_t> Reader::body_size() const {
  return framing_.kind == Framing::Kind::length ? std::optional(framing_.length) : std::nullopt;
}

void Reader::end_body() {
  body_done_ = true;
  parser_.reset();
  body_ended_.notify();
}

void Reader::count_body(std::size_t bytes) {
  if (framing_.kind != Framing::Kind::length) return;
  remaining_ -= bytes;
  if (remaining_ == 0) end_body();
}

Result<std::string_view> Reader::take_buffered_body(std::size_t most) {
  std::string_view input = buffered();
  if (framing_.kind == Framing::Kind::chunked) {
    auto data = parser_->feed_chunks(input, most);
    begin_ = end_ - input.size();
    if (parser_->done()) end_body();
    return data;
  }
  input = input.substr(0, framing_.kind == Framing::Kind::length ? std::min<std::uint64_t>(most, remaining_) : most);
  begin_ += input.size();
  count_body(input.size());
  return input;
}

Task<Result<std::string_view>> Reader::read_body(std::size_t most) {
  while (!body_done_) {
    auto piece = take_buffered_body(most);
    if (!piece || !piece->empty()) co_return piece;
    if (body_done_) break;
    const std::uint64_t expected = framing_.kind == Framing::Kind::length ? remaining_ : largest_piece;
    CO_TRY_LET(got, co_await fill(std::min<std::uint64_t>(expected, std::clamp(most, head_piece, largest_piece))));
    if (got > 0) continue;
    if (framing_.kind != Framing::Kind::until_close) co_return cut_short("body");
    end_body();
  }
  shrink_buffer();
  co_return std::string_view();
}

Task<Result<std::string>> Reader::read_whole_body(std::size_t limit, Charge* charge) {
  return collect_body(*this, limit, charge, [this](std::size_t held) {
    collected_ = held;
    if (on_growth) on_growth();
  });
}

Task<Result<std::size_t>> Reader::splice_body(Stream& pipe, std::size_t most) {
  co_await share_loop();
  while (framing_.kind == Framing::Kind::length && !body_done_ && buffered().empty() && read_ahead_.empty() &&
         stream_.is_plain()) {
    const Transfer moved = stream_.try_read_into_pipe(pipe.fd(), std::min<std::uint64_t>(most, remaining_));
    if (moved.bytes > 0) {
      count_body(moved.bytes);
      co_return moved.bytes;
    }
    if (moved.error == 0 || moved.error == ECONNRESET) co_return cut_short("body");
    if (!moved.would_block()) break;  // not every kernel splices every socket; the copy reports real errors
    if (is_full(pipe)) {
      co_await pipe.writable();
    } else {
      co_await stream_.readable();
    }
  }
  CO_TRY_LET(piece, co_await read_body(most));
  const Counted copying(copies_to_pipe_);
  CO_TRY(co_await pipe.write(piece));
  co_return piece.size();
}

bool Reader::skip_buffered_body() {
  while (!body_done_) {
    const auto piece = take_buffered_body(largest_piece);
    if (!piece || piece->empty()) break;
  }
  return body_done_;
}

// Call only after the peer has closed, so the socket's buffer bounds the read. False if end-of-file has not arrived
// yet.
bool Reader::read_ahead_to_end() {
  std::array<char, max_read_ahead> piece;
  Transfer got;
  do {
    got = stream_.try_read(piece);
    read_ahead_.append(piece.data(), got.bytes);
  } while (got.bytes > 0);
  if (on_growth) on_growth();
  return !got.would_block();
}

bool Reader::body_is_cut() {
  if (body_done_ || framing_.kind == Framing::Kind::until_close) return false;
  pollfd state{stream_.fd(), POLLRDHUP, 0};
  if (::poll(&state, 1, 0) != 1) return false;
  // On a plain socket, peek with FIONREAD. TLS input must be read and decrypted, and not every vsock supports FIONREAD.
  int unread = 0;
  const bool can_peek = stream_.is_plain() && ::ioctl(stream_.fd(), FIONREAD, &unread) == 0;
  if (!can_peek && !read_ahead_to_end()) return false;
  const std::size_t held = buffered().size() + read_ahead_.size();
  if (framing_.kind == Framing::Kind::length) return held + unread < remaining_;
  std::string rest = std::string(buffered()) + read_ahead_;
  rest.resize(held + unread);
  if (unread > 0 && ::recv(stream_.fd(), rest.data() + held, unread, MSG_PEEK) != unread) return false;
  return !parser_->would_finish(rest);
}

Task<> Reader::until_peer_closes() {
  while (!body_done_) co_await body_ended_.wait();
  while (!released_ && read_ahead_.size() < max_read_ahead) {
    const Transfer got = [this] {  // a lambda, to keep the array out of the coroutine's frame
      std::array<char, head_piece> piece;
      const Transfer read = stream_.try_read(piece);
      read_ahead_.append(piece.data(), read.bytes);
      return read;
    }();
    if (got.would_block()) {
      co_await stream_.readable();
    } else if (got.bytes == 0) {
      co_return;
    }
  }
  co_await forever();
}

bool Reader::is_idle() {
  if (in_head_ || !body_done_ || released_ || !buffered().empty() || !read_ahead_.empty()) return false;
  shrink_buffer();
  char byte = 0;
  return stream_.try_read({&byte, 1}).would_block();
}

std::string Reader::release() {
  released_ = true;
  std::string rest = std::string(buffered()) + std::exchange(read_ahead_, {});
  begin_ = end_;
  shrink_buffer();
  return rest;
}

std::size_t Reader::footprint() const { return buffer_.size() + read_ahead_.size() + head_footprint_ + collected_; }

}  // namespace envd::http
