#include "bridge/egress/socks_server.hpp"

#include "bridge/egress/route.hpp"
#include "bridge/egress/worker/big_endian.hpp"
#include "rpc/accept.hpp"
#include "rpc/tunnel.hpp"

namespace envd::egress {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t max_connections = 64;
// From RFC 1928.
constexpr std::string_view no_authentication = "\5\0"sv;
constexpr std::string_view connect_to_address = "\5\1\0\1"sv;
constexpr std::string_view connect_to_name = "\5\1\0\3"sv;
constexpr std::string_view succeeded = "\5\0\0\1\0\0\0\0\0\0"sv;
constexpr std::string_view not_allowed = "\5\2\0\1\0\0\0\0\0\0"sv;

Task<Result<HostAndPort>> read_target(Stream& client) {
  CO_TRY(co_await read_exactly(client, 1));
  CO_TRY(co_await read_field(client, 1));
  CO_TRY(co_await client.write(no_authentication));
  CO_TRY_LET(request, co_await read_exactly(client, 4));
  const bool is_name = request == connect_to_name;
  if (!is_name && request != connect_to_address)
    co_return fail(Code::unimplemented, "egress carries only TCP over IPv4");
  Task<Result<std::string>> reading = is_name ? read_field(client, 1) : read_exactly(client, 4);
  CO_TRY_LET(host, co_await reading);
  CO_TRY_LET(port, co_await read_exactly(client, 2));
  if (!is_name) host = ipv4_text(BigEndianReader(host).number(4));
  const auto target = HostAndPort::parse(fmt::format("{}:{}", host, BigEndianReader(port).number(2)));
  if (!target) co_return fail(Code::invalid_argument, "'{}' is not a host's name", host);
  co_return *target;
}

Task<Result<Dialled>> dial_target(Stream& client, const Options& options) {
  CO_TRY_LET(target, co_await read_target(client));
  const Result<std::string> place = co_await locate_server(options, target);
  if (!place) co_return place.error().with_context(target.to_string());
  const HostAndPort checked{*place, target.port};
  Result<Dialled> dialled = co_await dial_out(options.proxy, checked);
  if (!dialled) co_return dialled.error().with_context(target.to_string());
  co_return std::move(dialled);
}

Task<> serve_client(Fd socket, const Options& options, const std::function<void(std::string_view)>& report) {
  Stream client(std::move(socket));
  Result<Dialled> dialled = co_await dial_target(client, options);
  if (!dialled) {
    report(dialled.error().message);
    (void)co_await client.write(not_allowed);
    co_return;
  }
  Stream server(std::move(dialled->socket));
  const std::string first = std::string(succeeded) + dialled->input;
  const Result<> answered = co_await client.write(first);
  if (answered) (void)co_await relay(client, server);
}

}  // namespace

Task<> serve_socks(Fd listener, const Options& options, std::function<void(std::string_view)> report) {
  TaskGroup clients;
  const auto serve = [&](Fd socket) { return serve_client(std::move(socket), options, report); };
  co_await accept_all(std::move(listener), clients, max_connections, serve);
}

}  // namespace envd::egress
