#include "target.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/text.hpp"
#include "rpc/errors.hpp"
#include "rpc/socket.hpp"

namespace envd::bench {

// Our own dialling picks a congestion control for loopback. An SDK keeps the kernel's default, and so must this client.
Task<Result<Connection>> Target::connect() const {
  static const std::string kernel_default(trim(*read_file("/proc/sys/net/ipv4/tcp_congestion_control")));
  CO_TRY_LET(stream, co_await dial(address, 30s));
  ::setsockopt(stream->fd(), IPPROTO_TCP, TCP_CONGESTION, kernel_default.data(), kernel_default.size());
  co_return std::make_unique<http::Client>(std::move(stream));
}

http::RequestHead Target::head(std::string method, std::string target, std::string_view content_type) const {
  http::RequestHead request{std::move(method), std::move(target), {}};
  if (!content_type.empty()) request.headers.add("Content-Type", content_type);
  if (!token.empty()) request.headers.add("X-Access-Token", token);
  if (!sandbox.empty()) {
    request.headers.add("E2b-Sandbox-Id", sandbox);
    request.headers.add("E2b-Sandbox-Port", "49983");
  }
  return request;
}

Task<Result<std::uint64_t>> Target::discard_answer(http::Client& client) {
  CO_TRY_LET(head, co_await client.read_head());
  if (head.status >= 300) {
    CO_TRY_LET(body, co_await client.read_whole_body(1 << 20));
    co_return error_from_response(head.status, body);
  }
  for (std::uint64_t size = 0;;) {
    CO_TRY_LET(piece, co_await client.read_body());
    if (piece.empty()) co_return size;
    size += piece.size();
  }
}

Task<Result<std::uint64_t>> Target::call(http::Client& client, std::string method, MessageRef request) const {
  const std::string body = to_json(request);
  CO_TRY(co_await client.send(head("POST", std::move(method), "application/json"), body));
  co_return co_await discard_answer(client);
}

}  // namespace envd::bench
