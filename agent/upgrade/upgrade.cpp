#include "agent/upgrade/upgrade.hpp"

#include <sys/resource.h>

#include "agent/resumable.hpp"
#include "agent/upgrade/executable.hpp"
#include "agent/upgrade/state.hpp"
#include "base/child.hpp"
#include "base/counted.hpp"
#include "base/log.hpp"
#include "base/memory_file.hpp"
#include "base/runtime.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "rpc/messages/upgrade.hpp"

namespace envd::agent {
namespace {

constexpr std::string_view check_passed_line = "envd can take over\n";
constexpr Duration longest_check = 30s;
// New requests wait for at most this long at a time, and are then served for four times as long.
constexpr Duration longest_pause = 100ms;
constexpr Duration unauthenticated_grace = 1s;

Result<> authorize(const Call& call) {
  const Peer& peer = call.exchange.peer();
  if (!call.agent.sandbox.token.matches(call.exchange.request().headers.get("X-Access-Token"))) {
    return fail(Code::unauthenticated, "an upgrade needs the access token, whoever asks");
  }
  if (peer.address.kind == Address::Kind::unix_socket && call.agent.commands.is_confined(peer.pid)) {
    return fail(Code::permission_denied, "a command with limits or a seccomp profile cannot upgrade the agent");
  }
  return {};
}

// Pauses until everything can be saved, and then calls `use` with the state in a file, before anything else runs.
using StateUser = std::function<Result<>(Fd state, const std::vector<int>& descriptors)>;
Task<Result<>> with_saved_state(Agent& agent, TimePoint deadline, const StateUser& use) {
  const auto try_once = [&](TimePoint paused_at) -> Result<Result<>> {
    const handover::Attempt attempt;
    TRY_LET(state, save_agent(agent));
    state.paused_at = paused_at;
    state.descriptors = attempt.descriptors;
    auto file = memory_file(save_as_bytes(state));
    return file ? use(std::move(*file), attempt.descriptors) : Result<>(file.error());
  };
  const struct Unpause {
    ~Unpause() { handover::set_pausing(false); }
  } unpause;
  for (const TimePoint began = Clock::now();;) {
    const TimePoint paused_at = Clock::now();
    agent.upgrade.waits_for_unauthenticated = paused_at < began + unauthenticated_grace;
    handover::set_pausing(true);
    for (Duration interval = 100us; Clock::now() < paused_at + longest_pause;
         interval = std::min<Duration>(2 * interval, 5ms)) {
      co_await sleep_for(interval);
      if (agent.is_stopping) co_return fail(Code::unavailable, "the agent is stopping");
      auto outcome = try_once(paused_at);
      if (outcome) co_return std::move(*outcome);
      if (Clock::now() >= deadline && !agent.upgrade.waits_for_unauthenticated) {
        co_return outcome.error().with_context("the agent stayed busy, and was not upgraded").with_status(409);
      }
    }
    handover::set_pausing(false);
    co_await sleep_for(4 * longest_pause);
  }
}

process::Environment own_environment() {
  process::Environment variables;
  for (char** entry = environ; *entry; ++entry) variables.emplace(cut(*entry, '='));
  return variables;
}

Task<Result<>> run_check(Agent& agent, int executable, Fd state) {
  process::CommandSpec spec{.invocation = {"/proc/self/fd/4", {std::string(check_command)}},
                            .base_env = own_environment(),
                            .user = Accounts::current()->find(::geteuid()).value_or(User{"", ::geteuid(), ::getegid()}),
                            .deadline = Clock::now() + longest_check,
                            .tag = std::string(process::system_tag)};
  spec.base_env[handover_variable] = "3";
  spec.directory = ".";  // a flag may name a relative path
  CO_TRY_LET(copy, duplicate(executable));
  spec.extra_fds.push_back(std::move(state));
  spec.extra_fds.push_back(std::move(copy));
  CO_TRY_LET(command, agent.commands.start(std::move(spec)));
  CO_TRY(co_await command->until_started());
  const process::Ending ending = co_await command->until_ended();
  process::OutputReader reader(command->output(), 0);
  const process::OutputLog::Next first = reader.take();
  const std::string_view said =
      std::holds_alternative<process::Piece>(first) ? std::get<process::Piece>(first).bytes : "";
  if (ending.succeeded() && said == check_passed_line) co_return {};
  co_return fail(Code::invalid_argument, "the file cannot take over from this agent ({}){}{}", ending.status(),
                 said.empty() ? "" : ": ", printable(cut(said.substr(0, 500), '\n').first));
}

// Returns only if it fails, and has then changed nothing.
Result<> exec_into(int executable, int state, std::vector<int> descriptors) {
  TRY_LET(arguments, read_process_strings("cmdline"));
  std::vector<std::string> variables = {fmt::format("{}={}", handover_variable, state)};
  for (char** entry = environ; *entry; ++entry) variables.emplace_back(*entry);

  descriptors.push_back(state);
  for (const int fd : descriptors) ::fcntl(fd, F_SETFD, 0);
  // Commands get the limit that the agent was started with.
  rlimit raised{};
  ::getrlimit(RLIMIT_NOFILE, &raised);
  const rlimit original = raise_descriptor_limit();
  ::setrlimit(RLIMIT_NOFILE, &original);
  ::fexecve(executable, c_strings(arguments).data(), c_strings(variables).data());
  const int error = errno;
  ::setrlimit(RLIMIT_NOFILE, &raised);
  for (const int fd : descriptors) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  return os_error(error, "run the new agent");
}

Result<> could_take_over() {
  TRY_LET(state, read_handover());
  if (!state) return fail(Code::invalid_argument, "this command is for the agent to run");
  TRY_LET(options, Options::read(state->arguments));
  process::SeccompProfiles profiles;
  return configure_seccomp(options, profiles);
}

}  // namespace

Task<Result<>> upgrade_agent(Call& call) {
  Agent& agent = call.agent;
  CO_TRY(authorize(call));
  const std::string_view asked = call.query.get("wait");
  CO_TRY_LET(wait, asked.empty() ? msg::default_upgrade_wait : parse_duration(asked));
  if (agent.upgrade.under_way > 0) co_return fail(Code::aborted, "another upgrade is under way").with_status(409);
  const Counted under_way(agent.upgrade.under_way);
  CO_TRY_LET(executable, co_await receive_executable(call.exchange));
  const TimePoint deadline = Clock::now() + wait;
  const Resumable resumable(call, [] { return Result<Empty>(Empty()); });

  Fd trial_state;
  const StateUser keep = [&trial_state](Fd state, const std::vector<int>&) {
    trial_state = std::move(state);
    return Result<>();
  };
  CO_TRY(co_await with_saved_state(agent, deadline, keep));
  CO_TRY(co_await run_check(agent, executable.get(), std::move(trial_state)));
  log::info("upgrading");
  const StateUser hand_over = [file = executable.get()](Fd state, const std::vector<int>& descriptors) {
    return exec_into(file, state.get(), descriptors);
  };
  co_return co_await with_saved_state(agent, deadline, hand_over);
}

Task<Result<>> finish_upgrade(Call& call) {
  const TimePoint paused_at = call.agent.upgrade.paused_at;
  co_await next_turn();  // wait until everything else has been adopted
  const auto away = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - paused_at).count();
  log::info("upgraded", {{"version", product_version()}, {"away_micros", away}});
  call.respond_json(msg::Upgraded{std::string(product_version()), away});
  co_return {};
}

int check_handover() {
  const Result<> could = could_take_over();
  std::ignore = write_all(STDOUT_FILENO, could ? std::string(check_passed_line) : could.error().message + '\n');
  return could ? 0 : 1;
}

}  // namespace envd::agent
