// The shell and exec commands: they fetch a sandbox's token from the API, and run `envd shell` or `envd exec`.
#include <sys/prctl.h>

#include <csignal>
#include <filesystem>

#include "base/child.hpp"
#include "base/task_group.hpp"
#include "base/text.hpp"
#include "bridge/commands/api_command.hpp"
#include "rpc/accept.hpp"
#include "rpc/relay.hpp"
#include "rpc/socket.hpp"

namespace envd::bridge {
namespace {

// Finds `envd`: beside this program in a build tree, or in a directory outside PATH in the package.
std::string find_client() {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const char* name : {"../lib/envd/agent", "envd"}) {
    if (::access((folder / name).c_str(), X_OK) == 0) return folder / name;
  }
  return "envd";
}

Task<> relay_to_bridge(const Remote& remote, Fd socket) {
  Stream client(std::move(socket));
  const Result<std::unique_ptr<Stream>> bridge = co_await remote.connect();
  if (bridge) (void)co_await relay(client, **bridge);
}

Task<> serve_relay(const Remote& remote, Fd listener) {
  constexpr std::size_t max_connections = 64;
  TaskGroup relays;
  co_await accept_all(std::move(listener), relays, max_connections,
                      std::bind_front(relay_to_bridge, std::cref(remote)));
}

Result<std::string> fetch_token(const ApiCommand& command) {
  TRY_LET(answer, command.remote.call("GET", sandbox_path(command.operands[0])));
  SandboxDetail sandbox;
  TRY(from_plain_json(answer.body, sandbox));
  if (sandbox.listed.state == State::paused && !sandbox.lifecycle.auto_resume)
    return fail(Code::failed_precondition, "sandbox '{0}' is paused; run: envd-bridge resume {0}", command.operands[0]);
  return sandbox.tokens.access_token;
}

// `envd` has neither TLS nor a resolver, so it reaches the bridge through a relay on loopback, which adds no
// credential. The relay is a child, so that `envd` can take this process's place, with its terminal, signals and exit
// code.
Result<> enter(std::string_view verb, std::string_view usage, Arguments arguments) {
  ApiCommand command;
  TRY_LET(goes_on, command.parse(arguments, usage, verb == "exec" ? 2 : 1, any_number, Flags::Operands::end_flags));
  if (!goes_on) return {};
  TRY_LET(token, fetch_token(command));
  TRY_LET(listener, listen_on({.kind = Address::Kind::tcp, .host = "127.0.0.1"}));
  TRY_LET(address, local_address(listener.get()));

  const pid_t relay_process = ::fork();
  if (relay_process < 0) return os_error(errno, "fork");
  if (relay_process == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::setsid();  // out of reach of the terminal's Ctrl-C
    run_loop(serve_relay(command.remote, std::move(listener)));
    ::_exit(0);
  }

  ::setenv("ENVD_ADDRESS", address.to_string().c_str(), 1);
  ::setenv("ENVD_SANDBOX", command.operands[0].c_str(), 1);
  ::setenv("ENVD_ACCESS_TOKEN", token.c_str(), 1);
  std::vector<std::string> words = {"envd", std::string(verb)};
  words.insert(words.end(), command.operands.begin() + 1, command.operands.end());
  const std::string client = find_client();
  ::execvp(client.c_str(), c_strings(words).data());
  return os_error(errno, "cannot run '{}'", client);
}

}  // namespace

Result<> shell_command(Arguments arguments) {
  return enter("shell", "shell [flags] ID [FLAG OF envd shell...]", arguments);
}

Result<> exec_command(Arguments arguments) {
  return enter("exec", "exec [flags] ID [FLAG OF envd exec...] PROGRAM [ARGUMENT...]", arguments);
}

}  // namespace envd::bridge
