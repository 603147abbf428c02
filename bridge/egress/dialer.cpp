#include "bridge/egress/dialer.hpp"

#include "base/base64.hpp"
#include "base/text.hpp"
#include "bridge/egress/policy/policy.hpp"
#include "bridge/egress/resolver.hpp"
#include "bridge/egress/worker/socks.hpp"
#include "rpc/http/url.hpp"
#include "rpc/http/wire.hpp"
#include "rpc/socket.hpp"

namespace envd::egress {
namespace {

constexpr Duration dial_time = 15s;
constexpr std::size_t largest_head = 16 << 10;

Task<Result<std::unique_ptr<Stream>>> dial_any(const HostAndPort& target) {
  CO_TRY_LET(addresses, co_await addresses_of(target.host));
  Result<std::unique_ptr<Stream>> stream = fail(Code::unavailable, "no address");
  for (const Ipv4 address : addresses) {
    const Address one{.host = ipv4_text(address), .port = target.port};
    if (!stream) stream = co_await dial(one, dial_time);
  }
  if (stream) detect_dead_peers((*stream)->fd());
  co_return std::move(stream);
}

Task<Result<>> http_connect(http::Wire& wire, const UpstreamProxy& proxy, const HostAndPort& target) {
  http::Headers headers;
  headers.add("Host", target.to_string());
  if (!proxy.username.empty())
    headers.add("Proxy-Authorization", "Basic " + to_base64(proxy.username + ":" + proxy.password));
  wire.out.begin(fmt::format("CONNECT {} HTTP/1.1", target.to_string()), headers, std::nullopt);
  CO_TRY(co_await wire.out.flush());
  CO_TRY_LET(answer, co_await wire.in.read_response(largest_head, true));  // parsed as for HEAD: no body
  if (answer.status / 100 != 2) co_return fail(Code::unavailable, "it answered {}", answer.status);
  co_return {};
}

Task<Result<Dialled>> dial_through(const UpstreamProxy& proxy, const HostAndPort& target) {
  CO_TRY_LET(stream, co_await dial_any(proxy.address));
  http::Wire wire(std::move(stream));
  Task<Result<>> handshake = proxy.is_socks ? socks_connect(*wire.stream, target, proxy.username, proxy.password)
                                            : http_connect(wire, proxy, target);
  CO_TRY(co_await handshake);
  CO_TRY_LET(socket, duplicate(wire.stream->fd()));
  co_return Dialled{std::move(socket), wire.in.release()};
}

}  // namespace

Result<UpstreamProxy> UpstreamProxy::parse(std::string_view url) {
  const Error malformed(Code::invalid_argument,
                        "expected http://HOST:PORT or socks5://HOST:PORT, with USER:PASSWORD@ or without");
  auto [scheme, rest] = cut(trim(url), ':');
  UpstreamProxy proxy{.is_socks = equals_ignoring_case(scheme, "socks5")};
  if ((!proxy.is_socks && !equals_ignoring_case(scheme, "http")) || !rest.starts_with("//")) return malformed;
  rest.remove_prefix(2);
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const std::size_t at = rest.rfind('@');
  const auto [username, password] = cut(at == std::string_view::npos ? "" : rest.substr(0, at), ':');
  const Result<std::string> plain_username = http::percent_decode(username);
  const Result<std::string> plain_password = http::percent_decode(password);
  const std::optional<HostAndPort> address = HostAndPort::parse(rest.substr(at + 1));
  if (!address || !plain_username || !plain_password) return malformed;
  if (proxy.is_socks && std::max(plain_username->size(), plain_password->size()) > longest_socks_credential) {
    return fail(Code::invalid_argument, "SOCKS5 takes a username and a password of at most {} bytes",
                longest_socks_credential);
  }
  return UpstreamProxy{proxy.is_socks, *address, *plain_username, *plain_password};
}

Task<Result<Dialled>> dial_out(const std::optional<UpstreamProxy>& proxy, HostAndPort target) {
  if (proxy) {
    std::optional<Result<Dialled>> dialled = co_await within(2 * dial_time, dial_through(*proxy, target));
    if (!dialled) dialled.emplace(fail(Code::deadline_exceeded, "it did not answer"));
    if (!*dialled) co_return dialled->error().with_context("the host's proxy");
    co_return std::move(*dialled);
  }
  CO_TRY_LET(stream, co_await dial_any(target));
  CO_TRY_LET(socket, duplicate(stream->fd()));  // the copy is not registered with epoll
  co_return Dialled{std::move(socket), ""};
}

}  // namespace envd::egress
