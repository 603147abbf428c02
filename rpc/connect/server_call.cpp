#include "rpc/connect/server_call.hpp"

#include <algorithm>

#include "base/gzip.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/errors.hpp"

namespace envd::rpc {
namespace {

constexpr std::string_view this_message = "this message";

std::string_view content_type(CallKind kind, Codec codec) {
  if (kind == CallKind::unary) return codec == Codec::json ? "application/json" : "application/proto";
  return codec == Codec::json ? "application/connect+json" : "application/connect+proto";
}

// Some clients send a streaming call's one request as bare JSON. No frame starts with these bytes.
bool starts_as_json(std::string_view body) { return body.find_first_of("{ \t\r\n\xEF") == 0; }

}  // namespace

ServerCall::ServerCall(http::Exchange& exchange, CallKind kind, MessageLimits limits, Style style)
    : exchange_(exchange), kind_(kind), limits_(limits), style_(style), frames_(limits.size) {}

Result<> ServerCall::open() {
  const http::Headers& headers = exchange_.request().headers;
  const std::string type = http::media_type(headers.get("Content-Type"));
  for (const Codec codec : {Codec::json, Codec::proto}) {
    if (type == content_type(kind_, codec)) codec_ = codec;
  }
  if (!codec_) {
    const auto accepted = fmt::format("{}, {}", content_type(kind_, Codec::json), content_type(kind_, Codec::proto));
    exchange_.response_headers().set("Accept-Post", accepted);
    return fail(Code::invalid_argument, "this method takes one of {}, not '{}'", accepted, printable(type))
        .with_status(415);
  }

  const std::string encoding =
      to_lower(headers.get(kind_ == CallKind::unary ? "Content-Encoding" : "Connect-Content-Encoding"));
  gzip_ = encoding == "gzip";
  if (!gzip_ && !encoding.empty() && encoding != "identity") {
    return fail(Code::unimplemented, "unknown compression '{}'; use gzip or identity", printable(encoding));
  }

  const auto seconds = parse_integer<std::int32_t>(headers.get("Keepalive-Ping-Interval"));
  if (seconds > 0) keepalive_interval_ = std::chrono::seconds(*seconds);
  if (const std::string_view timeout = headers.get("Connect-Timeout-Ms"); !timeout.empty()) {
    const auto millis = timeout.size() <= 10 ? parse_integer<std::int64_t>(timeout) : std::nullopt;
    if (!millis) return fail(Code::invalid_argument, "Connect-Timeout-Ms must be an integer of at most 10 digits");
    if (*millis <= 0) return fail(Code::deadline_exceeded, "Connect-Timeout-Ms has already passed; omit it for none");
    deadline_ = Clock::now() + from_millis(*millis);
    // Some of E2B's Python SDKs also use the timeout as their socket's read timeout. On a silent stream that would race
    // with `deadline_exceeded`, and raise an exception that callers do not expect.
    keepalive_interval_ = std::min(keepalive_interval_, std::max<Duration>(from_millis(*millis) * 2 / 3, 50ms));
  }
  return {};
}

Result<> ServerCall::decode_payload(const Frame& frame, MessageRef request) {
  TRY(message_.resize(frame.payload.size(), this_message));
  if (!(frame.flags & compressed_flag)) return decode(*codec_, frame.payload, request, limits_.json_depth);
  if (!gzip_) return fail(Code::invalid_argument, "a frame is compressed, but Connect-Content-Encoding is not gzip");
  auto plain = gunzip(frame.payload, limits_.size);
  if (!plain) return plain.error().with_code(Code::invalid_argument);
  TRY(message_.resize(plain->size(), this_message));
  return decode(*codec_, *plain, request, limits_.json_depth);
}

Task<Result<Frame>> ServerCall::read_unframed() {
  Frame frame{.payload = std::string(std::exchange(unparsed_, {}))};
  CO_TRY_LET(rest, co_await exchange_.read_whole_body(limits_.size, &message_));
  frame.payload += rest;
  co_return frame;
}

Task<Result<std::optional<Frame>>> ServerCall::read_frame() {
  while (true) {
    CO_TRY_LET(frame, frames_.feed(unparsed_));
    if (frame) co_return std::move(frame);
    CO_TRY_LET(piece, co_await exchange_.read_body());
    if (piece.empty()) break;
    unparsed_ = piece;
    CO_TRY(message_.add(piece.size(), this_message));
    if (!std::exchange(read_any_, true) && codec_ == Codec::json && starts_as_json(piece)) {
      CO_TRY_LET(whole, co_await read_unframed());
      co_return std::optional(std::move(whole));
    }
  }
  CO_TRY(frames_.finish());
  co_return std::optional<Frame>();
}

Task<Result<bool>> ServerCall::read_next(MessageRef request) {
  message_.force(0);
  CO_TRY_LET(frame, co_await read_frame());
  if (!frame || (frame->flags & end_flag)) co_return false;
  CO_TRY(decode_payload(*frame, request));
  co_return true;
}

Task<Result<>> ServerCall::read_only(MessageRef request) {
  if (kind_ == CallKind::unary) {
    CO_TRY_LET(body, co_await exchange_.read_whole_body(limits_.size, &message_));
    const Frame frame{.flags = gzip_ && !body.empty() ? compressed_flag : std::uint8_t{}, .payload = std::move(body)};
    co_return decode_payload(frame, request);
  }
  CO_TRY_LET(found, co_await read_next(request));
  if (!found) co_return fail(Code::invalid_argument, "the request has no message");
  CO_TRY_LET(more, co_await read_frame());
  if (!more) co_return {};
  if (!(more->flags & end_flag)) co_return fail(Code::invalid_argument, "this method takes one message, not several");
  CO_TRY(co_await exchange_.read_whole_body(0));
  co_return {};
}

void ServerCall::begin_streamed_answer() {
  if (exchange_.status() != 0) return;
  exchange_.response_headers().set("Content-Type", content_type(kind_, *codec_));
  exchange_.begin(200);
}

void ServerCall::queue(MessageRef response) {
  if (kind_ == CallKind::stream) {
    begin_streamed_answer();
    exchange_.queue(make_frame(*codec_, response, style_));
    return;
  }
  std::string body;
  encode(*codec_, response, body, style_);
  exchange_.respond(200, content_type(kind_, *codec_), body);
}

Task<Result<>> ServerCall::send(MessageRef response) {
  begin_streamed_answer();
  return exchange_.write(make_frame(*codec_, response, style_));
}

Task<Result<>> ServerCall::send_page(MessageRef page) {
  std::string text;
  encode(*codec_, page, text, style_);
  // Binary pages are simply concatenated. In JSON, each is {"name":[...]} and the lists are joined.
  if (codec_ == Codec::json) {
    const std::size_t list = text.find('[');
    text.resize(list == std::string::npos ? 0 : text.size() - 2);
    if (!text.empty() && exchange_.status() != 0) text.replace(0, list + 1, 1, ',');
  }
  if (text.empty()) return flush();
  begin_streamed_answer();
  return exchange_.write(text);
}

void ServerCall::finish(const Result<>& outcome) {
  if (exchange_.finished()) return;
  if (!codec_) {
    exchange_.respond(415, "application/json", connect_error_body(outcome.error()));
  } else if (kind_ == CallKind::stream) {
    const std::string end = make_frame(end_flag, end_of_stream_body(outcome));
    if (exchange_.status() == 0) {
      exchange_.respond(200, content_type(kind_, *codec_), end);
    } else {
      exchange_.queue(end);
      exchange_.finish();
    }
  } else if (!outcome) {
    const Error& error = outcome.error();
    if (exchange_.status() == 0) exchange_.respond_json(connect_status(error.code), connect_error_body(error));
  } else if (exchange_.status() == 0) {
    queue(Empty());
  } else {
    if (codec_ == Codec::json) exchange_.queue("]}");
    exchange_.finish();
  }
}

}  // namespace envd::rpc
