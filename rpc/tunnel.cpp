#include "rpc/tunnel.hpp"

#include <algorithm>

#include "base/buffer.hpp"
#include "rpc/socket.hpp"

namespace envd {
namespace {

constexpr std::size_t largest_frame = 256 << 10;
constexpr Duration linger = 10s;

Transfer unless_cut(Transfer got) { return got.bytes == 0 && got.error == 0 ? Transfer{0, ECONNRESET} : got; }

// Holds a buffer only while there are bytes in it, since most tunnels are idle.
Task<Result<>> copy_all(Stream& from, Stream& to) {
  while (true) {
    Buffer buffer(largest_frame);
    const Transfer got = from.try_read(buffer.space());
    if (got.would_block()) {
      buffer = Buffer(0);
      co_await from.readable();
      continue;
    }
    if (got.error != 0) co_return os_error(got.error, "read");
    if (got.bytes == 0) break;
    CO_TRY(co_await to.write(buffer.first(got.bytes)));
    co_await share_loop();
  }
  to.shutdown_write();
  co_return {};
}

// Ends at once if this direction fails; else only if the other one has ended too.
Task<Result<>> one_direction(Stream& from, Stream& to, int& open_directions) {
  CO_TRY(co_await copy_all(from, to));
  if (--open_directions > 0) co_await forever();
  co_return {};
}

}  // namespace

Transfer TunnelStream::try_read(std::span<char> into) {
  // Bounded, so that a peer that sends only empty frames cannot keep the thread.
  for (int headers = 0; payload_to_read_ == 0 && !peer_ended_; ++headers) {
    if (headers == 64) return {0, EPROTO};
    const Transfer got = unless_cut(inner().try_read(std::span(header_in_).subspan(header_in_size_)));
    if (got.error != 0) return got;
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
      return {0, EPROTO};
    }
  }
  if (peer_ended_) return {};
  const Transfer got = unless_cut(inner().try_read(into.first(std::min(into.size(), payload_to_read_))));
  payload_to_read_ -= got.bytes;
  return got;
}

Transfer TunnelStream::try_write(std::span<const std::string_view> pieces) {
  const auto next = std::find_if(pieces.begin(), pieces.end(), [](std::string_view piece) { return !piece.empty(); });
  if (next == pieces.end()) return {};
  if (ended_) return {0, EPIPE};
  if (payload_to_write_ == 0) {
    payload_to_write_ = std::min(next->size(), largest_frame);
    header_out_ = rpc::FrameHeader{0, static_cast<std::uint32_t>(payload_to_write_)}.bytes();
    header_to_write_ = header_out_.size();
  }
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
  int open_directions = 2;
  co_return co_await first_of(one_direction(a, b, open_directions), one_direction(b, a, open_directions));
}

Task<Result<>> relay_tunnel(TunnelStream& tunnel, Stream& plain) {
  auto outcome = co_await unless(tunnel.until_abandoned(), relay(tunnel, plain));
  co_await tunnel.close();
  co_return std::move(outcome).value_or(Result<>());
}

}  // namespace envd
