#include "rpc/hvsock.hpp"

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd {

Result<bool> is_hvsock_acceptance(std::string_view received) {
  constexpr std::size_t longest = 32;
  const bool whole = received.ends_with('\n');
  if (!whole && received.size() < longest) return false;
  if (whole && received.starts_with("OK ") && parse_integer<std::uint32_t>(trim(received.substr(3)))) return true;
  return fail(Code::unavailable, "expected 'OK <port>', got '{}'", printable(received));
}

Task<Result<>> hvsock_handshake(Stream& stream, std::uint32_t port) {
  // In one write and with nothing after it: VMMs drop a partial line, and some lose bytes that follow it.
  const std::string request = fmt::format("CONNECT {}\n", port);
  CO_TRY(co_await stream.write(request));
  for (std::string answer;;) {
    char byte = 0;
    CO_TRY_LET(count, co_await stream.read(std::span(&byte, 1)));
    if (count == 0) co_return Error(Code::unavailable, fmt::format("nothing listens on port {}", port), ECONNREFUSED);
    answer += byte;
    CO_TRY_LET(accepted, is_hvsock_acceptance(answer));
    if (accepted) co_return {};
  }
}

}  // namespace envd
