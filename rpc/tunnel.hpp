// A byte stream to a guest's port, inside a connection to the agent. After the 101 both sides send Connect frames:
// flag 0 is data, and flag 2 is that side's end-of-file, since VMMs do not carry a half-close.
#pragma once

#include <memory>

#include "base/task_group.hpp"
#include "rpc/connect/frame.hpp"
#include "rpc/layered_stream.hpp"
#include "rpc/relay.hpp"

namespace envd {

inline constexpr std::string_view tunnel_protocol = "envd-tunnel";

// Hides the frames. If the connection closes before the peer's end-of-file frame, reading fails with ECONNRESET.
// After a short write, the next one must go on with the same bytes.
class TunnelStream final : public LayeredStream {
 public:
  // The progress through the frames being read and written.
  struct State {
    std::string header_in;
    std::size_t payload_to_read = 0;
    bool peer_ended = false;
    std::string header_out;
    std::size_t payload_to_write = 0;
    bool ended = false;
    void describe(Fields& f) {
      f.bytes(1, "header_in", header_in).add(2, "payload_to_read", payload_to_read).add(3, "peer_ended", peer_ended);
      f.bytes(4, "header_out", header_out).add(5, "payload_to_write", payload_to_write).add(6, "ended", ended);
    }
  };

  using LayeredStream::LayeredStream;
  // In saved_stream.cpp.
  TunnelStream(std::unique_ptr<Stream> inner, const State& state);
  Result<State> save() const;

  Transfer try_read(std::span<char> into) override;
  Transfer try_write(std::span<const std::string_view> pieces) override;
  void shutdown_write() override;
  bool can_splice() const override { return inner().is_plain(); }
  Transfer try_read_into_pipe(int pipe, std::size_t most) override;
  Transfer try_write_from_pipe(int pipe, std::size_t count) override;

  // Ends when the peer, after its end-of-file, has closed the connection too, and so will read no more.
  Task<> until_abandoned();
  // Sends a pending end-of-file, and closes with lingering_close().
  Task<> close();

 private:
  // Returns an errno.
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

// Relays, and then closes the tunnel.
Task<Result<>> relay_tunnel(TunnelStream& tunnel, Stream& plain);
Task<Result<>> relay_tunnel(TunnelStream& tunnel, Stream& plain, Relay& relay);

}  // namespace envd
