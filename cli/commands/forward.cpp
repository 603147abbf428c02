#include "base/runtime.hpp"
#include "base/task_group.hpp"
#include "base/text.hpp"
#include "cli/capabilities.hpp"
#include "cli/command.hpp"
#include "cli/stdio.hpp"
#include "rpc/accept.hpp"
#include "rpc/socket.hpp"
#include "rpc/tunnel.hpp"

namespace envd::cli {
namespace {

constexpr std::size_t max_connections = 1024;
constexpr Duration opening_limit = 30s;

struct Route {
  Address local;
  std::uint16_t port = 0;
};

// [[ADDRESS:]LOCAL_PORT:]PORT
Result<Route> parse_route(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const std::string_view near = text.substr(0, colon);
  const auto port = parse_integer<std::uint16_t>(text.substr(colon + 1));
  const auto local = Address::parse(fmt::format("tcp://{}{}", contains(near, ":") ? "" : "127.0.0.1:", near));
  if (!local || port.value_or(0) == 0) {
    return fail(Code::invalid_argument, "'{}' is not like 8000, 9000:8000 or 0.0.0.0:9000:8000", text);
  }
  return Route{*local, *port};
}

Task<Result<std::unique_ptr<Stream>>> open_tunnel(Remote& remote, std::uint16_t port) {
  http::RequestHead head = remote.request("GET", "/tunnel", http::Query().add("port", std::to_string(port)));
  head.headers.add("Connection", "Upgrade");
  head.headers.add("Upgrade", tunnel_protocol);
  CO_TRY_LET(connection, co_await remote.open(std::move(head)));
  co_return connection->wire().release();
}

class Forward final : public Command {
 public:
  Result<> check(const std::vector<std::string>& operands) override {
    for (const std::string& operand : operands) {
      TRY_LET(route, parse_route(operand));
      routes_.push_back(route);
    }
    return {};
  }

  Task<Result<int>> run(Invocation& invocation) override {
    CO_TRY(co_await fetch_capabilities(invocation.remote));  // fail early on a wrong address or token
    raise_descriptor_limit();
    TaskGroup accepting;
    std::string announcement;
    for (const Route& route : routes_) {
      auto socket = listen_on(route.local);
      if (!socket) {
        invocation.advice = fmt::format("Choose another local port, or any free one with 0:{}.", route.port);
        co_return socket.error();
      }
      CO_TRY_LET(bound, local_address(socket->get()));
      announcement += fmt::format("{} -> {}\n", bound.to_string(), route.port);
      const auto serve = [&](Fd caller) { return carry(invocation.remote, std::move(caller), route.port); };
      accepting.spawn(accept_all(std::move(*socket), connections_, max_connections, serve));
    }
    print(announcement);
    co_await forever();
    co_return 0;
  }

 private:
  static Task<> carry(Remote& remote, Fd socket, std::uint16_t port) {
    Stream caller(std::move(socket));
    auto opened = co_await within(opening_limit, open_tunnel(remote, port));
    if (!opened) opened.emplace(fail(Code::deadline_exceeded, "the agent does not answer"));
    if (!*opened) {
      note(fmt::format("envd forward: port {}: {}; see 'envd ports'", port, opened->error().message));
      co_return;
    }
    TunnelStream tunnel(std::move(**opened));
    static_cast<void>(co_await relay_tunnel(tunnel, caller));  // both peers see a failure on their own sockets
  }

  std::vector<Route> routes_;
  TaskGroup connections_;
};

}  // namespace

extern constexpr CommandInfo forward_command{
    .name = "forward",
    .operands = "[[ADDRESS:]LOCAL_PORT:]PORT...",
    .least = 1,
    .most = CommandInfo::any,
    .summary = "Make TCP ports of the guest reachable from here",
    .details =
        "It listens on 127.0.0.1 unless told otherwise, prints where, and runs until it is interrupted.\n"
        "A LOCAL_PORT of 0 is any free one. The guest needs no network device. Callers need no token.\n",
    .examples =
        "envd forward 8000\n"
        "envd forward 15432:5432 0:3000\n",
    .make = make_command<Forward>,
};

}  // namespace envd::cli
