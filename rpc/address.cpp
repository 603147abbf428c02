#include "rpc/address.hpp"

#include <arpa/inet.h>
#include <sys/un.h>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd {
namespace {

// Takes ":PORT" off the end.
Result<std::uint32_t> take_port(std::string_view& text, std::uint32_t most) {
  const std::size_t colon = text.rfind(':');
  const auto port =
      colon == std::string_view::npos ? std::nullopt : parse_integer<std::uint32_t>(text.substr(colon + 1));
  if (!port || *port > most) return fail(Code::invalid_argument, "it must end in :PORT, from 0 to {}", most);
  text = text.substr(0, colon);
  return *port;
}

Result<Address> parse_tcp(std::string_view rest) {
  if (rest.ends_with('/')) rest.remove_suffix(1);
  TRY_LET(port, take_port(rest, 65535));
  if (rest.starts_with('[') && rest.ends_with(']')) rest = rest.substr(1, rest.size() - 2);
  if (equals_ignoring_case(rest, "localhost")) rest = "127.0.0.1";
  if (!is_ip_address(rest)) return fail(Code::invalid_argument, "the host must be an IP address or localhost");
  return Address{.kind = Address::Kind::tcp, .host = std::string(rest), .port = port};
}

Result<Address> parse_path(Address::Kind kind, std::string_view path, std::uint32_t port) {
  constexpr std::size_t longest = sizeof(sockaddr_un::sun_path) - 1;
  if (!path.starts_with('/') || path.find('\0') != std::string_view::npos) {
    return fail(Code::invalid_argument, "the socket's path must be absolute, as in unix:///run/envd.sock");
  }
  if (path.size() > longest) return fail(Code::invalid_argument, "a socket's path has at most {} bytes", longest);
  return Address{.kind = kind, .host = std::string(path), .port = port};
}

Result<Address> parse_scheme(std::string_view text) {
  const std::size_t end = text.find("://");
  const std::string scheme = end == std::string_view::npos ? "" : to_lower(text.substr(0, end));
  std::string_view rest = text.substr(scheme.empty() ? 0 : end + 3);
  if (scheme == "tcp" || scheme == "http") return parse_tcp(rest);
  if (scheme == "unix") return parse_path(Address::Kind::unix_socket, rest, 0);
  if (scheme != "vsock" && scheme != "hvsock") {
    return fail(Code::invalid_argument, "use tcp://IP:PORT, unix:///PATH, vsock://CID:PORT or hvsock:///PATH:PORT");
  }
  TRY_LET(port, take_port(rest, 0xFFFFFFFE));
  if (scheme == "hvsock") return parse_path(Address::Kind::hvsock, rest, port);
  const auto cid = equals_ignoring_case(rest, "any") ? Address::any_cid : parse_integer<std::uint32_t>(rest);
  if (!cid) return fail(Code::invalid_argument, "the CID must be a number or 'any'");
  return Address{.kind = Address::Kind::vsock, .cid = *cid, .port = port};
}

}  // namespace

Result<Address> Address::parse(std::string_view text) {
  auto address = parse_scheme(trim(text));
  if (!address) return address.error().with_context(fmt::format("bad address '{}'", printable(text)));
  return address;
}

std::string Address::to_string() const {
  switch (kind) {
    case Kind::tcp: return fmt::format("tcp://{}:{}", contains(host, ":") ? "[" + host + "]" : host, port);
    case Kind::unix_socket: return "unix://" + host;
    case Kind::vsock: return fmt::format("vsock://{}:{}", cid == any_cid ? "any" : std::to_string(cid), port);
    case Kind::hvsock: return fmt::format("hvsock://{}:{}", host, port);
  }
  return {};
}

bool is_ip_address(std::string_view text) {
  in6_addr ignored{};
  return text.find('\0') == std::string_view::npos &&
         ::inet_pton(contains(text, ":") ? AF_INET6 : AF_INET, std::string(text).c_str(), &ignored) == 1;
}

bool is_loopback_ip(std::string_view text) {
  return is_ip_address(text) && (text.starts_with("127.") || text == "::1" || text.starts_with("::ffff:127."));
}

}  // namespace envd
