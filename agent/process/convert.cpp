#include "agent/process/convert.hpp"

#include <algorithm>

#include "fs/path.hpp"

namespace envd::agent {

Result<process::CommandSpec> spec_for(const Sandbox& sandbox, User user, process::Invocation invocation) {
  TRY_LET(directory, fs::expand_path(invocation.cwd.value_or(""), user.home, sandbox.default_workdir));
  return process::CommandSpec{.invocation = std::move(invocation),
                              .base_env = sandbox.environment_for(user),
                              .directory = std::move(directory),
                              .user = std::move(user)};
}

Result<process::CommandSpec> to_spec(const Call& call, msg::StartRequest request) {
  if (!request.process) return fail(Code::invalid_argument, "process is missing");
  if (request.timeout_ms < 0) return fail(Code::invalid_argument, "timeoutMs is negative; omit it for none");
  TRY_LET(user, call.user());
  msg::ProcessConfig& config = *request.process;
  TRY_LET(spec,
          spec_for(call.agent.sandbox, std::move(user),
                   {std::move(config.cmd), std::move(config.args), std::move(config.envs), std::move(config.cwd)}));
  if (request.pty) spec.terminal = to_size(*request.pty);
  spec.has_stdin = request.has_stdin.value_or(true);
  if (request.limits) spec.limits = {request.limits->memory_bytes, request.limits->cpu_millis, request.limits->pids};
  spec.seccomp_profile = std::move(request.seccomp_profile);
  spec.tag = std::move(request.tag);
  spec.request_id = std::move(request.request_id);
  spec.deadline = call.deadline;
  if (request.timeout_ms > 0) spec.deadline = std::min(spec.deadline, Clock::now() + from_millis(request.timeout_ms));
  return std::move(spec);
}

pty::Size to_size(const msg::Pty& pty) {
  if (!pty.size) return {};
  return {static_cast<std::uint16_t>(pty.size->cols), static_cast<std::uint16_t>(pty.size->rows)};
}

msg::EndEvent to_message(const process::Ending& ending) {
  const auto micros = [](Duration time) { return time / 1us; };
  const process::Usage& usage = ending.usage;
  return {.exit_code = ending.exit_code,
          .exited = ending.signal == 0,
          .status = ending.status(),
          .error = ending.succeeded() ? std::nullopt : std::optional(ending.status()),
          .signal = ending.signal,
          .timed_out = ending.timed_out,
          .oom_killed = ending.oom_killed,
          .usage = msg::Usage{micros(usage.wall), micros(usage.user), micros(usage.system), usage.peak_memory_bytes}};
}

Result<std::shared_ptr<process::Command>> select(const Call& call, const std::optional<msg::ProcessSelector>& selector,
                                                 Among among) {
  if (!selector || (!selector->pid && !selector->tag)) {
    return fail(Code::unimplemented, "process must name a pid or a tag");
  }
  const auto matches = [&selector](const process::Command& command) {
    return selector->pid ? std::cmp_equal(command.pid(), *selector->pid) : command.tag() == selector->tag;
  };
  if (auto command = call.agent.commands.find(matches, among == Among::running_or_ended)) return command;
  if (selector->pid) return fail(Code::not_found, "process with pid {} not found", *selector->pid);
  return fail(Code::not_found, "process with tag {} not found", *selector->tag);
}

}  // namespace envd::agent
