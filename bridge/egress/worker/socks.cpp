// RFC 1928, and RFC 1929 for the password.
#include "bridge/egress/worker/socks.hpp"

#include <array>

#include "bridge/egress/worker/big_endian.hpp"

namespace envd::egress {
namespace {

constexpr char version = 5;
constexpr char no_authentication = 0;
constexpr char with_password = 2;
constexpr char password_version = 1;
constexpr char connect_command = 1;
constexpr char ipv4_address = 1;
constexpr char domain_name = 3;

Task<Result<std::string>> exchange(Stream& proxy, std::string request, std::size_t reply_size) {
  CO_TRY(co_await proxy.write(request));
  co_return co_await read_exactly(proxy, reply_size);
}

Task<Result<>> authenticate(Stream& proxy, std::string_view username, std::string_view password) {
  std::string methods(1, no_authentication);
  if (!username.empty()) methods.push_back(with_password);
  std::string offer(1, version);
  append_field(offer, methods, 1);
  CO_TRY_LET(choice, co_await exchange(proxy, offer, 2));
  if (choice[0] != version) co_return fail(Code::unavailable, "it does not speak SOCKS5");
  if (choice[1] == no_authentication) co_return {};
  if (choice[1] != with_password || username.empty()) co_return fail(Code::unavailable, "it wants other credentials");

  std::string credentials(1, password_version);
  append_field(credentials, username, 1);
  append_field(credentials, password, 1);
  CO_TRY_LET(status, co_await exchange(proxy, credentials, 2));
  if (status[1] != 0) co_return fail(Code::unavailable, "it refused the username and password");
  co_return {};
}

std::string_view meaning_of(unsigned char reply) {
  static constexpr auto meanings = std::to_array<std::string_view>(
      {"", "a general failure", "not allowed", "network unreachable", "host unreachable", "connection refused"});
  return reply < meanings.size() ? meanings.at(reply) : "an error";
}

}  // namespace

Task<Result<>> socks_connect(Stream& proxy, const HostAndPort& target, std::string_view username,
                             std::string_view password) {
  CO_TRY(co_await authenticate(proxy, username, password));
  const std::optional<Ipv4> address = parse_ipv4(target.host);
  std::string request{version, connect_command, 0, address ? ipv4_address : domain_name};
  if (address) {
    append_big_endian(request, *address, 4);
  } else {
    append_field(request, target.host, 1);
  }
  append_big_endian(request, target.port, 2);
  CO_TRY_LET(reply, co_await exchange(proxy, request, 4));
  if (reply[1] != 0) co_return fail(Code::unavailable, "it answered: {}", meaning_of(reply[1]));

  // Skip the bound address and port that follow.
  std::size_t rest = (reply[3] == ipv4_address ? 4 : 16) + 2;
  if (reply[3] == domain_name) {
    CO_TRY(co_await read_field(proxy, 1));
    rest = 2;
  }
  CO_TRY(co_await read_exactly(proxy, rest));
  co_return {};
}

}  // namespace envd::egress
