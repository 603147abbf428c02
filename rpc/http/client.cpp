#include "rpc/http/client.hpp"

#include "rpc/socket.hpp"

namespace envd::http {

Task<Result<std::unique_ptr<Client>>> Client::open(Address address, Duration timeout) {
  CO_TRY_LET(stream, co_await dial(std::move(address), timeout));
  co_return std::make_unique<Client>(std::move(stream));
}

void Client::begin(RequestHead head, std::optional<std::uint64_t> length) {
  is_head_request_ = head.method == "HEAD";
  request_done_ = keep_alive_ = false;
  if (!head.headers.find("Host")) head.headers.add("Host", "localhost");
  std::optional<Framing> framing = length ? Framing{Framing::Kind::length, *length} : Framing{Framing::Kind::chunked};
  if (length == 0U && (is_head_request_ || head.method == "GET")) framing.reset();
  wire_.out.begin(fmt::format("{} {} HTTP/1.1", head.method, head.target), head.headers, framing);
}

Task<Result<>> Client::finish() {
  if (!wire_.out.end()) co_return fail(Code::internal, "the request's body is not of the length that was announced");
  CO_TRY(co_await flush());
  request_done_ = true;
  co_return {};
}

Task<Result<>> Client::send(RequestHead head, std::string_view body) {
  begin(std::move(head), body.size());
  CO_TRY(co_await write(body));
  co_return co_await finish();
}

Task<Result<ResponseHead>> Client::read_head() {
  constexpr std::size_t head_limit = 64 << 10;
  constexpr int max_interim_answers = 16;
  for (int interim = 0; interim <= max_interim_answers; ++interim) {
    CO_TRY_LET(head, co_await wire_.in.read_response(head_limit, is_head_request_));
    if (head.status < 100) co_return fail(Code::invalid_argument, "malformed HTTP: status {}", head.status);
    if (head.status < 200 && head.status != 101) continue;
    keep_alive_ = head.version == 11 && !head.headers.has_token("Connection", "close");
    co_return std::move(head);
  }
  co_return fail(Code::invalid_argument, "malformed HTTP: over {} interim answers", max_interim_answers);
}

Task<Result<Response>> Client::fetch(RequestHead head, std::string_view body, std::size_t limit) {
  // A server that rejects a request early may stop reading, and its response is more useful than our write error.
  Result<> sent = co_await send(std::move(head), body);
  auto answer = co_await read_head();
  if (!answer) co_return sent ? answer.error() : sent.error();
  CO_TRY_LET(content, co_await read_whole_body(limit));
  co_return Response{std::move(*answer), std::move(content)};
}

bool Client::reusable() { return request_done_ && keep_alive_ && wire_.stream && wire_.in.is_idle(); }

}  // namespace envd::http
