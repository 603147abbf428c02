#include "rpc/tunnel.hpp"

#include <algorithm>

#include "rpc/socket.hpp"

namespace envd {
namespace {

constexpr std::size_t largest_frame = 256 << 10;
constexpr Duration linger = 10s;

Transfer unless_cut(Transfer got) { return got.bytes == 0 && got.error == 0 ? Transfer{0, ECONNRESET} : got; }

}  // namespace

int TunnelStream::read_header() {
  // Bounded, so that a peer that sends only empty frames cannot monopolize the loop thread.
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
  // An end frame cannot be sent in the middle of a frame; the peer then sees a reset when the connection closes.
  if (!std::exchange(ended_, true) && payload_to_write_ == 0) ending_.spawn(send_end());
}

Task<> TunnelStream::send_end() {
  const std::string frame = rpc::make_frame(rpc::end_flag, "");
  static_cast<void>(co_await inner().write(frame));  // the reading side reports a broken connection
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
  co_await lingering_close(inner(), linger);
}

Task<Result<>> relay_tunnel(TunnelStream& tunnel, Stream& plain) {
  Relay relay;
  co_return co_await relay_tunnel(tunnel, plain, relay);
}

Task<Result<>> relay_tunnel(TunnelStream& tunnel, Stream& plain, Relay& relay) {
  auto outcome = co_await unless(tunnel.until_abandoned(), relay.run(tunnel, plain));
  co_await tunnel.close();
  co_return std::move(outcome).value_or(Result<>());
}

}  // namespace envd
