// The serve and reload commands: a bridge process from start-up to exit.
#include <csignal>

#include "base/log.hpp"
#include "base/runtime.hpp"
#include "bridge/commands/bridge.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/lifecycle/state_directory.hpp"
#include "bridge/reload/control.hpp"
#include "bridge/tls/allocations.hpp"

namespace envd::bridge {
namespace {

using Kind = reload::Notice::Kind;

Task<Result<reload::Inheritance>> start_afresh(const ServeOptions& options) {
  reload::Inheritance made;
  if (!options.state_dir.empty()) {
    CO_TRY_LET(lock, StateDirectory::lock(options.state_dir));
    CO_TRY_LET(control, reload::listen_for_reloads(options.state_dir));
    made = {std::move(lock), std::move(control)};
  }
  for (const Address& address : options.listen) {
    CO_TRY_LET(listener, listen_on(address));
    detect_dead_peers(listener.get());  // or a client that vanished would keep its sandbox alive for ever
    made.listeners.push_back(std::move(listener));
  }
  co_return std::move(made);
}

// After a reload, the first process forwards every signal to the serving one. Any other exits on SIGTERM or SIGINT.
Task<> forward_signals(Process& process) {
  while (true) {
    const int number = co_await process.signals.next();
    if (process.is_first) process.successor.mailbox().post({.kind = Kind::signal, .signal = number});
    if (!process.is_first && number != SIGHUP) co_return;
  }
}

Task<Result<>> serve_remaining_clients(Process& process, std::unique_ptr<Bridge>& bridge) {
  co_await bridge->retire();
  bridge.reset();
  log::info("retired");
  if (!process.is_first) co_return {};
  release_memory();
  co_return co_await process.successor.until_gone();
}

Task<Result<>> serve(Arguments arguments, Process& process) {
  const bool counts_tls = count_openssl_allocations();
  CO_TRY_LET(options, ServeOptions::parse(arguments));
  if (!options) co_return {};
  if (options->verbose) log::set_level(log::Level::debug);
  if (!counts_tls) log::warn("OpenSSL was in use before the start, so the memory of TLS connections is not budgeted");
  raise_descriptor_limit();
  auto starting = process.is_first ? start_afresh(*options) : reload::Inheritance::receive(*process.predecessor);
  CO_TRY_LET(inheritance, co_await starting);
  Result<std::unique_ptr<egress::Egress>> egress = nullptr;
  if (options->egress.enabled) egress = egress::Egress::open(options->egress, options->storage().directory);
  CO_TRY(egress);
  auto bridge = std::make_unique<Bridge>(*options, process, std::move(inheritance), std::move(*egress));
  CO_TRY(co_await bridge->run());
  if (!process.successor.has_taken_over()) co_return {};
  const auto outcome = co_await unless(forward_signals(process), serve_remaining_clients(process, bridge));
  co_return outcome.value_or(Result<>());
}

Task<Result<>> run_process(Arguments arguments) {
  Process process{Signals({SIGTERM, SIGINT, SIGHUP}), reload::Inheritance::find_predecessor()};
  Result<> outcome = co_await serve(arguments, process);
  if (!outcome && process.predecessor)
    process.predecessor->post({.kind = Kind::failed, .text = outcome.error().message});
  for (const auto& older : process.older) older->post({.kind = Kind::stopped});
  co_return std::move(outcome);
}

}  // namespace

Result<> serve_command(Arguments arguments) { return run_loop(run_process(arguments)); }

Result<> reload_command(Arguments arguments) {
  std::string state_dir = "/var/lib/envd-bridge/registry";
  Duration wait = 45s;
  Flags flags;
  flags.add({"state-dir", "DIR", "that the bridge was given (/var/lib/envd-bridge/registry)"}, state_dir);
  flags.add({"wait", "TIME", "for builds, file transfers and changes to sandboxes to end (45s)"}, wait);
  TRY_LET(operands, parse_command(flags, arguments, "reload [flags]"));
  if (!operands) return {};
  if (!operands->empty()) return fail(Code::invalid_argument, "reload takes no '{}'", operands->front());
  return run_loop(reload::ask_to_reload(state_dir, wait));
}

}  // namespace envd::bridge
