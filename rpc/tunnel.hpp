// A byte stream to a guest's port, inside a connection to the agent. After the 101 both sides send Connect frames:
// flag 0 is data, and flag 2 is that side's end-of-file, since VMMs do not carry a half-close.
#pragma once

#include <memory>

#include "base/task_group.hpp"
#include "rpc/connect/frame.hpp"
#include "rpc/layered_stream.hpp"

namespace envd {

inline constexpr std::string_view tunnel_protocol = "envd-tunnel";

// Hides the frames. If the connection closes before the peer's end-of-file frame, reading fails with ECONNRESET.
// After a short write, the next one must go on with the same bytes.
class TunnelStream final : public LayeredStream {
 public:
  using LayeredStream::LayeredStream;

  Transfer try_read(std::span<char> into) override;
  Transfer try_write(std::span<const std::string_view> pieces) override;
  void shutdown_write() override;
  bool can_splice() const override { return inner().is_plain(); }
  Transfer try_read_into_pipe(int pipe, std::size_t most) override;
  Transfer try_write_from_pipe(int pipe, std::size_t count) override;

  // Ends when the peer, after its end-of-file, has closed the connection too, and so will read no more.
  Task<> until_abandoned();
  // Sends a pending end-of-file, and closes gently.
  Task<> close();

 private:
  // Gives an errno.
  int read_header();
  Transfer count_read(Transfer got);
  void begin_frame(std::size_t size);
  Task<> send_end();

  rpc::FrameHeader::Bytes header_in_{};
  std::size_t header_in_size_ = 0;
  std::size_t payload_to_read_ = 0;
  bool peer_ended_ = false;
  Event peer_end_;

  rpc::FrameHeader::Bytes header_out_{};
  std::size_t header_to_write_ = 0;
  std::size_t payload_to_write_ = 0;
  bool ended_ = false;
  TaskGroup ending_;
};

// Copies both ways, passing each end-of-file on, until both have come or either side fails.
Task<Result<>> relay(Stream& a, Stream& b);
// The same, and then closes the tunnel.
Task<Result<>> relay_tunnel(TunnelStream& tunnel, Stream& plain);

}  // namespace envd
