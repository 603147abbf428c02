#include "rpc/tunnel.hpp"

#include <algorithm>

#include "base/budget.hpp"
#include "base/buffer.hpp"
#include "base/counted.hpp"
#include "rpc/socket.hpp"

namespace envd {
namespace {

constexpr std::size_t largest_frame = 256 << 10;
constexpr Duration linger = 10s;
constexpr Duration time_for_last_words = 2s;
constexpr Code peer_takes_no_more = Code::aborted;
// After this much, a pipe is worth its cost until the bytes pause.
constexpr std::size_t bulk = 4 << 20;
constexpr std::size_t pipe_size = 1 << 20;
constexpr std::size_t most_bursts = 4;
constexpr int most_empty_reads = 8;
constexpr int cannot_splice = EINVAL;  // not every kernel splices every socket
constexpr Duration longest_lull = 20ms;

Task<> until_readable(Stream& stream) { co_await stream.readable(); }

Transfer unless_cut(Transfer got) { return got.bytes == 0 && got.error == 0 ? Transfer{0, ECONNRESET} : got; }

Task<Result<>> empty_pipe(int pipe, std::size_t count, Stream& to) {
  while (count > 0) {
    const Transfer sent = to.try_write_from_pipe(pipe, count);
    count -= sent.bytes;
    if (sent.would_block()) {
      co_await to.writable();
    } else if (sent.error == cannot_splice) {
      std::string rest(count, '\0');
      if (::read(pipe, rest.data(), count) != std::ssize(rest)) co_return os_error(errno, "read the pipe");
      co_return co_await to.write(rest);
    } else if (sent.error != 0) {
      co_return os_error(sent.error, "write");
    }
  }
  co_return {};
}

// Moves bytes inside the kernel for as long as they keep coming. End-of-file is left for a read to find, since TCP's
// urgent mark stops a splice too. An account may have only so many wide pipes; without one it does nothing.
Task<Result<>> splice_burst(Stream& from, Stream& to) {
  static std::size_t bursts = 0;
  const Counted burst(bursts);
  if (bursts > most_bursts) co_return {};
  const Result<Pipe> pipe = make_pipe();
  if (!pipe || ::fcntl(pipe->write.get(), F_SETPIPE_SZ, pipe_size) < 0) co_return {};
  for (int empty_reads = 0; empty_reads < most_empty_reads;) {
    const Transfer got = from.try_read_into_pipe(pipe->write.get(), pipe_size);
    if (got.would_block()) {
      const bool has_more = co_await within(longest_lull, until_readable(from));
      if (!has_more) co_return {};
    } else if (got.error != 0 && got.error != cannot_splice) {
      co_return os_error(got.error, "read");
    } else if (got.bytes == 0) {
      break;
    }
    empty_reads = got.bytes == 0 ? empty_reads + 1 : 0;
    const Result<> written = co_await empty_pipe(pipe->read.get(), got.bytes, to);
    if (!written) co_return written.error().with_code(peer_takes_no_more);
    co_await share_loop();
  }
  co_return {};
}

// Holds a buffer only while there are bytes in it, since most tunnels are idle.
Task<Result<>> copy_all(Stream& from, Stream& to) {
  for (std::size_t copied = 0;;) {
    if (copied >= bulk && from.can_splice() && to.can_splice()) {
      copied = 0;
      CO_TRY(co_await splice_burst(from, to));
    }
    // A peer that takes nothing keeps this buffer held, and the workload can open thousands.
    Charge charge(Account::relays);
    if (!charge.resize(largest_frame, "a relay")) charge.force(Charge::always_granted);
    Buffer buffer(charge.bytes());
    const Transfer got = from.try_read(buffer.space());
    if (got.would_block()) {
      buffer = Buffer(0);
      charge.force(0);
      co_await from.readable();
      continue;
    }
    if (got.error != 0) co_return os_error(got.error, "read");
    if (got.bytes == 0) break;
    const Result<> written = co_await to.write(buffer.first(got.bytes));
    if (!written) co_return written.error().with_code(peer_takes_no_more);
    copied += got.bytes;
    co_await share_loop();
  }
  co_return {};
}

struct RelayState {
  int open_directions = 2;
  Result<> outcome;
};

// Ends when the relay is over. A peer that takes no more may have said why first, as a server does that refuses an
// upload, so the other direction then has a moment to deliver that.
Task<> one_direction(Stream& from, Stream& to, RelayState& state) {
  const Result<> copied = co_await copy_all(from, to);
  if (!copied && state.outcome) state.outcome = copied;
  if (state.outcome) to.shutdown_write();
  if (--state.open_directions == 0) co_return;
  if (copied) co_await forever();
  if (copied.error().code == peer_takes_no_more) co_await sleep_for(time_for_last_words);
}

}  // namespace

int TunnelStream::read_header() {
  // Bounded, so that a peer that sends only empty frames cannot keep the thread.
  for (int headers = 0; payload_to_read_ == 0 && !peer_ended_; ++headers) {
    if (headers == 64) return EPROTO;
    const Transfer got = unless_cut(inner().try_read(std::span(header_in_).subspan(header_in_size_)));
    if (got.error != 0) return got.error;
    header_in_size_ += got.bytes;
    if (header_in_size_ < header_in_.size()) continue;
    header_in_size_ = 0;
    const auto header = rpc::FrameHeader::parse(header_in_);
    if (header.flags == rpc::end_flag) {
      peer_ended_ = true;
      peer_end_.notify();
    } else if (header.flags == 0) {
      payload_to_read_ = header.length;
    } else {
      return EPROTO;
    }
  }
  return 0;
}

Transfer TunnelStream::count_read(Transfer got) {
  payload_to_read_ -= got.bytes;
  return unless_cut(got);
}

Transfer TunnelStream::try_read(std::span<char> into) {
  if (const int error = read_header(); error != 0 || peer_ended_) return {0, error};
  return count_read(inner().try_read(into.first(std::min(into.size(), payload_to_read_))));
}

Transfer TunnelStream::try_read_into_pipe(int pipe, std::size_t most) {
  if (const int error = read_header(); error != 0 || peer_ended_) return {0, error};
  return count_read(inner().try_read_into_pipe(pipe, std::min(most, payload_to_read_)));
}

void TunnelStream::begin_frame(std::size_t size) {
  payload_to_write_ = std::min(size, largest_frame);
  header_out_ = rpc::FrameHeader{0, static_cast<std::uint32_t>(payload_to_write_)}.bytes();
  header_to_write_ = header_out_.size();
}

Transfer TunnelStream::try_write_from_pipe(int pipe, std::size_t count) {
  if (ended_) return {0, EPIPE};
  if (payload_to_write_ == 0) begin_frame(count);
  while (header_to_write_ > 0) {
    const std::string_view header(header_out_.end() - header_to_write_, header_to_write_);
    const Transfer sent = inner().try_write({&header, 1});
    if (sent.error != 0) return sent;
    header_to_write_ -= sent.bytes;
  }
  const Transfer sent = inner().try_write_from_pipe(pipe, payload_to_write_);
  payload_to_write_ -= sent.bytes;
  return sent;
}

Transfer TunnelStream::try_write(std::span<const std::string_view> pieces) {
  const auto next = std::find_if(pieces.begin(), pieces.end(), [](std::string_view piece) { return !piece.empty(); });
  if (next == pieces.end()) return {};
  if (ended_) return {0, EPIPE};
  if (payload_to_write_ == 0) begin_frame(next->size());
  const std::array frame{std::string_view(header_out_.end() - header_to_write_, header_to_write_),
                         next->substr(0, payload_to_write_)};
  Transfer sent = inner().try_write(frame);
  const std::size_t of_header = std::min(sent.bytes, header_to_write_);
  header_to_write_ -= of_header;
  sent.bytes -= of_header;
  payload_to_write_ -= sent.bytes;
  return sent;
}

void TunnelStream::shutdown_write() {
  // Inside a frame there is no way to say so; the peer learns of the cut when the connection closes.
  if (!std::exchange(ended_, true) && payload_to_write_ == 0) ending_.spawn(send_end());
}

Task<> TunnelStream::send_end() {
  const std::string frame = rpc::make_frame(rpc::end_flag, "");
  static_cast<void>(co_await inner().write(frame));  // a broken link shows on the reading side
}

Task<> TunnelStream::until_abandoned() {
  while (!peer_ended_) co_await peer_end_.wait();
  for (std::array<char, 64> ignored{};;) {
    const auto got = co_await inner().read(ignored);
    if (!got || *got == 0) co_return;
  }
}

Task<> TunnelStream::close() {
  co_await within(linger, ending_.until_empty());
  co_await close_gently(inner(), linger);
}

Task<Result<>> relay(Stream& a, Stream& b) {
  RelayState state;
  co_await first_of(one_direction(a, b, state), one_direction(b, a, state));
  co_return state.outcome;
}

Task<Result<>> relay_tunnel(TunnelStream& tunnel, Stream& plain) {
  auto outcome = co_await unless(tunnel.until_abandoned(), relay(tunnel, plain));
  co_await tunnel.close();
  co_return std::move(outcome).value_or(Result<>());
}

}  // namespace envd
