#include "rpc/connect/client.hpp"

#include "rpc/errors.hpp"

namespace envd::rpc {
namespace {

constexpr std::size_t largest_answer = 512 << 20;  // a listing of a million entries
constexpr std::size_t largest_frame = 64 << 20;
constexpr std::size_t largest_error = 64 << 10;

http::RequestHead head_for(std::string method, http::Headers headers, std::string_view content_type) {
  headers.set("Content-Type", content_type);
  headers.set("Connect-Protocol-Version", "1");
  return {"POST", std::move(method), std::move(headers)};
}

}  // namespace

Task<Result<>> call_unary(http::Client& client, std::string method, http::Headers headers, MessageRef request,
                          MessageRef response) {
  std::string body;
  encode_proto(request, body);
  http::RequestHead head = head_for(std::move(method), std::move(headers), "application/proto");
  CO_TRY_LET(answer, co_await client.fetch(std::move(head), body, largest_answer));
  if (answer.head.status != 200) co_return error_from_response(answer.head.status, answer.body);
  co_return decode_proto(answer.body, response);
}

ClientStream::ClientStream(http::Client& client, std::string method, http::Headers headers)
    : client_(client), frames_(largest_frame) {
  client_.begin(head_for(std::move(method), std::move(headers), "application/connect+proto"), std::nullopt);
}

Task<Result<>> ClientStream::send(MessageRef request) { return client_.write(make_frame(Codec::proto, request, {})); }

Task<Result<>> ClientStream::read_head() {
  CO_TRY_LET(head, co_await client_.read_head());
  has_head_ = true;
  if (head.status == 200) co_return {};
  const auto body = co_await client_.read_whole_body(largest_error);
  co_return error_from_response(head.status, body ? *body : "");
}

Task<Result<bool>> ClientStream::next(MessageRef response) {
  if (!has_head_) CO_TRY(co_await read_head());
  while (true) {
    CO_TRY_LET(frame, frames_.feed(unparsed_));
    if (frame && (frame->flags & end_flag)) {
      client_.wire().in.skip_buffered_body();
      if (auto outcome = outcome_from_end_of_stream(frame->payload); !outcome)
        co_return outcome.error().with_status(200);
      co_return false;
    }
    if (frame) {
      CO_TRY(decode_proto(frame->payload, response));
      co_return true;
    }
    CO_TRY_LET(piece, co_await client_.read_body());
    if (piece.empty()) co_return fail(Code::canceled, "the stream ended without its closing frame");
    unparsed_ = piece;
  }
}

}  // namespace envd::rpc
