#include "agent/serve.hpp"

#include <csignal>

#include "agent/code/port.hpp"
#include "agent/dispatch.hpp"
#include "agent/listeners.hpp"
#include "agent/machine/machine.hpp"
#include "agent/upgrade/state.hpp"
#include "base/budget.hpp"
#include "base/log.hpp"
#include "base/runtime.hpp"
#include "base/signals.hpp"
#include "base/utf8.hpp"
#include "guest/shutdown.hpp"
#include "guest/systemd.hpp"
#include "process/shield.hpp"

namespace envd::agent {
namespace {

constexpr Duration stop_grace = 2s;

bool is_init(const Options& options) { return options.guest && ::getpid() == 1; }

// SIGHUP stops the agent too, so that a closed terminal leaves no commands behind, unless it is ignored (nohup).
std::vector<int> stop_signals() {
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler == SIG_IGN) return {SIGTERM, SIGINT};
  return {SIGTERM, SIGINT, SIGHUP};
}

Task<> stop_commands(Agent& agent) {
  // E2B's template builder restarts the agent from one of its own commands.
  if (agent.options.e2b_profile && !is_init(agent.options)) co_return;
  if (agent.machine) {
    std::ignore = co_await agent.machine->thaw_root();
    std::ignore = co_await agent.machine->thaw_workload();
  }
  if (is_init(agent.options)) co_await agent.machine->stop_workload();
  co_await agent.commands.stop_all(stop_grace);
}

Result<> start_afresh(Agent& agent, std::vector<Fd> activated) {
  TRY(listen_everywhere(agent, std::move(activated)));
  TRY(listen_for_code(agent));
  for (const Address& address : agent.listeners) log::info("listening", {{"address", address.to_string()}});
  if (agent.is_open()) log::warn("there is no access token: anyone who can connect can run commands");
  return {};
}

Result<> take_over(Agent& agent, Handover& handover) {
  const handover::Inheritance inheritance(handover.descriptors);
  for (const auto& [fd, is_for_code] : handover.listeners) {
    TRY((is_for_code ? serve_code_on : serve_on)(agent, handover::take(fd)));
  }
  agent.socket_files = handover.socket_files;
  return adopt_agent(agent, handover);
}

// Returns the signal that stopped the agent.
Task<Result<int>> run(Options options, std::unique_ptr<Handover> handover) {
  Signals stop(is_init(options) ? guest::shutdown_signals() : stop_signals());
  CO_TRY_LET(activated, guest::take_activated_sockets());
  CO_TRY_LET(agent, Agent::create(std::move(options), handover.get()));
  http::Server server(agent->options.limits.server,
                      [&agent](http::Exchange& exchange) { return dispatch(*agent, exchange); });
  const std::unique_ptr<http::Server> code_server = make_code_server(*agent);
  agent->server = &server;
  agent->code_server = code_server.get();
  CO_TRY(handover ? take_over(*agent, *handover) : start_afresh(*agent, std::move(activated)));
  handover.reset();
  if (agent->machine) agent->machine->start();
  guest::notify_service_manager("READY=1");

  const int signal = co_await stop.next();
  agent->is_stopping = true;
  log::info("stopping", {{"signal", signal_name(signal)}});
  guest::notify_service_manager("STOPPING=1");
  co_await stop_commands(*agent);
  for (const std::string& path : agent->socket_files) ::unlink(path.c_str());
  co_await within(100ms, server.drain());  // for the `end` events
  co_return signal;
}

Result<int> boot_and_run(Options options) {
  if (options.verbose) log::set_level(log::Level::debug);
  TRY_LET(handover, read_handover());
  if (is_init(options) && !handover) TRY(guest::boot(options.boot));
  if (options.guest) process::shield_agent();
  set_memory_budget(options.limits.memory);
  raise_descriptor_limit();
  return run_loop(run(std::move(options), std::move(handover)));
}

}  // namespace

int serve(Arguments arguments) {
  auto options = Options::read(arguments);
  if (!options) {
    std::ignore = write_all(STDERR_FILENO, fmt::format("envd: {}\n", printable(options.error().message)));
    return 2;
  }
  if (options->answer) return write_all(STDOUT_FILENO, *options->answer) ? 0 : 1;
  const bool ends_the_machine = is_init(*options);
  const Result<int> outcome = boot_and_run(std::move(*options));
  if (!outcome) log::error("cannot serve", {{"error", outcome.error().message}});
  if (ends_the_machine) guest::power_off(outcome ? *outcome : 0);
  return outcome ? 0 : 1;
}

}  // namespace envd::agent
