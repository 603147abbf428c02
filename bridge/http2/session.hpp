// Wraps the nghttp2 session of one connection: bytes in, bytes out. No I/O; waiting tasks are woken by Events.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/event.hpp"
#include "base/time.hpp"
#include "bridge/http2/request_head.hpp"

struct nghttp2_session;

namespace envd::bridge::http2 {

// The state of one stream. The session and the stream's handler share it, so either may end first.
struct StreamState {
  std::string_view unsent() const { return std::string_view(output).substr(output_sent); }

  std::int32_t id;
  HeadBuilder head;
  bool has_body = false;
  std::string input;  // the flow-control window bounds it
  bool input_ended = false;
  std::string output;
  std::size_t output_sent = 0;
  bool output_ended = false;
  bool answer_sent = false;  // END_STREAM has been sent
  bool is_closed = false;
  bool is_trusted = false;
  Event changed;
};

class Session {
 public:
  static constexpr std::uint32_t max_streams = 1024;

  explicit Session(std::size_t head_limit);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // After a connection-level protocol error by the peer, the only output left is a GOAWAY.
  void receive(std::string_view bytes);
  // The streams whose heads have come since the last call, and that are still open.
  std::vector<std::shared_ptr<StreamState>> take_requests();
  // Empty if there is nothing to send now; `has_output` tells when there may be.
  std::string take_output();
  bool is_over() const;

  // For a stream's handler. On a closed stream these do nothing.
  void send_head(StreamState& stream, int status, const http::Headers& headers, bool has_body);
  void note_output(const StreamState& stream);
  // Opens the stream's flow-control window by `bytes`.
  void note_input_taken(const StreamState& stream, std::size_t bytes);
  void widen_window(const StreamState& stream);
  void reset(const StreamState& stream);

  // Stops accepting streams, once those already in flight have arrived.
  void close_gracefully();
  void close_now();

  // When the current, incomplete header block began. No other frame may arrive until it ends.
  std::optional<TimePoint> head_began() const { return head_began_; }
  std::size_t footprint() const { return allocated_ + head_bytes_; }

  Event has_output;

 private:
  struct Callbacks;
  StreamState* find(std::int32_t id) const;
  void refuse(std::string_view reason);
  void stop_taking_streams(std::uint32_t error_code);
  void count_reset();

  std::size_t head_limit_;
  std::size_t allocated_ = 0;
  nghttp2_session* session_ = nullptr;
  std::map<std::int32_t, std::shared_ptr<StreamState>> streams_;
  std::vector<std::shared_ptr<StreamState>> requests_;
  std::optional<TimePoint> head_began_;
  std::size_t head_bytes_ = 0;
  std::size_t new_heads_bytes_ = 0;
  TimePoint reset_budget_until_;
  bool takes_streams_ = true;
  bool is_refused_ = false;
  bool is_broken_ = false;
  bool is_closing_ = false;
};

}  // namespace envd::bridge::http2
