#include "agent/machine/own_commands.hpp"

namespace envd::agent {

process::CommandSpec root_command(std::string program, std::vector<std::string> args) {
  return {.invocation = {std::move(program), std::move(args)},
          .base_env = {{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}},
          .user = Accounts::current()->find(uid_t{0}).value_or(User{"root", 0, 0, {0}, "/", "/bin/sh"})};
}

Task<Result<process::Ending>> run_to_end(Agent& agent, process::CommandSpec spec) {
  CO_TRY_LET(command, agent.commands.start(std::move(spec)));
  CO_TRY(co_await command->until_started());
  co_return co_await command->until_ended();
}

}  // namespace envd::agent
