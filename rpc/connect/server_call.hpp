#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "base/budget.hpp"
#include "rpc/codec/codec.hpp"
#include "rpc/connect/frame.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::rpc {

enum class CallKind { unary, stream };

struct MessageLimits {
  std::size_t size = 32 << 20;  // after decompression
  std::size_t json_depth = default_json_depth;
};

// The server's side of one Connect call: open(), read, send, and always finish().
class ServerCall {
 public:
  ServerCall(http::Exchange& exchange, CallKind kind, MessageLimits limits, Style style);

  // Reads the call's headers.
  Result<> open();
  // From Connect-Timeout-Ms; TimePoint::max() without it.
  TimePoint deadline() const { return deadline_; }
  Duration keepalive_interval() const { return keepalive_interval_; }
  const Style& style() const { return style_; }

  // Reads the single request message of a unary or server-streaming call.
  Task<Result<>> read_only(MessageRef request);
  // The next message of a client's stream; false at its end.
  Task<Result<bool>> read_next(MessageRef request);

  bool is_between_messages() const { return unparsed_.empty() && frames_.finish(); }

  // Queues the response of a unary call, or a stream message, which is sent with the next write or flush.
  void queue(MessageRef response);
  // Sends a stream message, and waits until it has been written. The message is encoded before this returns its task.
  Task<Result<>> send(MessageRef response);
  Task<Result<>> flush() { return exchange_.flush(); }
  // Sends part of a unary response that is one repeated field, so that a long one is never held whole in memory.
  Task<Result<>> send_page(MessageRef page);

  // Ends the call. After a page has been sent, an error can only truncate the response.
  void finish(const Result<>& outcome);

 private:
  void begin_streamed_answer();
  Task<Result<std::optional<Frame>>> read_frame();
  Task<Result<Frame>> read_unframed();
  Result<> decode_payload(const Frame& frame, MessageRef request);

  http::Exchange& exchange_;
  CallKind kind_;
  MessageLimits limits_;
  Style style_;
  std::optional<Codec> codec_;
  bool gzip_ = false;
  TimePoint deadline_ = TimePoint::max();
  Duration keepalive_interval_ = 90s;

  Charge message_;  // memory of the message being read or handled
  FrameParser frames_;
  std::string_view unparsed_;
  bool read_any_ = false;
};

}  // namespace envd::rpc
