#include "agent/serve.hpp"

#include <csignal>

#include "agent/code/port.hpp"
#include "agent/dispatch.hpp"
#include "base/log.hpp"
#include "base/runtime.hpp"
#include "base/signals.hpp"
#include "process/shield.hpp"

namespace envd::agent {
namespace {

constexpr Duration stop_grace = 2s;

Result<> listen(Agent& agent, http::Server& server, const Address& address) {
  TRY_LET(socket, listen_on(address));
  TRY_LET(bound, local_address(socket.get()));
  server.serve(std::move(socket));
  agent.listeners.push_back(std::move(bound));
  return {};
}

Result<> listen_everywhere(Agent& agent, http::Server& server) {
  const Options& options = agent.options;
  for (const Address& address : options.listen) TRY(listen(agent, server, address));
  if (!options.listen.empty()) return {};

  const auto port = static_cast<std::uint32_t>(options.port);
  TRY(listen(agent, server, {.host = options.e2b_profile ? "0.0.0.0" : "127.0.0.1", .port = port}));
  // A machine may have no place for the one, and no device for the other.
  std::vector<Address> extras;
  if (const std::string path = default_socket_path(); !path.empty()) {
    extras.push_back({.kind = Address::Kind::unix_socket, .host = path});
  }
  if (options.guest) extras.push_back({.kind = Address::Kind::vsock, .cid = Address::any_cid, .port = port});
  for (const Address& address : extras) {
    if (const Result<> done = listen(agent, server, address); !done)
      log::warn("not listening", {{"error", done.error().message}});
  }
  return {};
}

Task<Result<>> run(Options options) {
  Signals stop({SIGTERM, SIGINT});
  CO_TRY_LET(agent, Agent::create(std::move(options)));
  http::Server server(agent->options.limits.server,
                      [&agent](http::Exchange& exchange) { return dispatch(*agent, exchange); });
  CO_TRY(listen_everywhere(*agent, server));
  auto code_server = listen_for_code(*agent);
  CO_TRY(code_server);
  for (const Address& address : agent->listeners) log::info("listening", {{"address", address.to_string()}});
  if (agent->is_open()) log::warn("there is no access token: anyone who can connect can run commands");

  const int signal = co_await stop.next();
  log::info("stopping", {{"signal", signal_name(signal)}});
  // E2B's template builder restarts the agent from one of its own commands.
  if (!agent->options.e2b_profile) co_await agent->commands.stop_all(stop_grace);
  for (const Address& address : agent->listeners) {
    if (address.kind == Address::Kind::unix_socket) ::unlink(address.host.c_str());
  }
  co_await within(100ms, server.drain());  // for the `end` events
  co_return {};
}

Result<> boot_and_run(Options options) {
  if (options.verbose) log::set_level(log::Level::debug);
  if (options.guest && ::getpid() == 1) TRY(guest::boot(options.boot));
  if (options.guest) process::shield_agent();
  raise_descriptor_limit();
  return run_loop(run(std::move(options)));
}

}  // namespace

int serve(Arguments arguments) {
  auto options = Options::read(arguments);
  if (!options) {
    std::ignore = write_all(STDERR_FILENO, fmt::format("envd: {}\n", options.error().message));
    return 2;
  }
  if (options->answer) return write_all(STDOUT_FILENO, *options->answer) ? 0 : 1;
  const Result<> outcome = boot_and_run(std::move(*options));
  if (!outcome) log::error("cannot serve", {{"error", outcome.error().message}});
  return outcome ? 0 : 1;
}

}  // namespace envd::agent
