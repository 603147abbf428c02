#include "process/supervisor.hpp"

#include <algorithm>
#include <csignal>

#include "base/json_writer.hpp"
#include "base/log.hpp"
#include "base/runtime.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "process/family.hpp"
#include "process/low_descriptors.hpp"

namespace envd::process {
namespace {

// A hash that identifies a command without keeping its arguments.
std::string fingerprint_of(const CommandSpec& spec) {
  std::string text;
  JsonWriter parts(text);
  parts.value(spec.invocation.program).value(spec.invocation.cwd.value_or("")).value(spec.user.name);
  parts.value(spec.terminal.has_value()).value(spec.has_stdin).value(spec.tag.value_or("")).value(spec.seccomp_profile);
  parts.value(spec.limits.memory_bytes).value(spec.limits.cpu_millis).value(spec.limits.pids);
  for (const std::string& argument : spec.invocation.args) parts.value(argument);
  for (const auto& [name, value] : spec.invocation.env) parts.member(name, value);
  return sha256(text);
}

// The lines of /proc/<pid>/status that a seccomp profile changes.
std::optional<std::string> seccomp_state(std::string_view process) {
  const auto status = read_file(fmt::format("/proc/{}/status", process));
  if (!status) return std::nullopt;
  std::string state;
  for (const std::string_view line : split(*status, '\n')) {
    if (line.starts_with("Seccomp") || line.starts_with("NoNewPrivs")) state += line;
  }
  return state;
}

// The processes that a stop signals: a command's group, or a terminal's session. They may outlive their leader, whose
// pid is not reused while any of them is left.
struct Signalled {
  pid_t leader;
  bool is_session;

  bool is_gone() const { return ::kill(-leader, 0) < 0 && !(is_session && session_has_members(leader)); }
  void kill() const {
    if (is_session) signal_session(leader, SIGKILL);
    ::kill(-leader, SIGKILL);
  }
};

// Polls, since the kernel has no notification for a process group becoming empty.
Task<> until_gone(std::vector<Signalled>& left) {
  for (Duration pause = 1ms; !left.empty(); pause = std::min<Duration>(pause * 2, 50ms)) {
    co_await sleep_for(pause);
    std::erase_if(left, [](const Signalled& one) { return one.is_gone(); });
  }
}

// A caller may have put a whole command line in the place of the program, so only its first word is kept.
Journal::Entry journal_entry(const Command& command) {
  constexpr std::size_t longest = 128;
  const std::string& program = command.invocation().program;
  return {Clock::now(), program.substr(0, std::min(program.find_first_of(" \t\n="), longest)),
          command.user_name().substr(0, longest), command.pid()};
}

}  // namespace

Supervisor::Supervisor(SupervisorLimits limits)
    : limits_(limits), budget_(std::make_shared<OutputBudget>(limits.output)) {
  output_reserve_.force(limits.output.total);
  LowDescriptors::reserve();
}

Result<std::shared_ptr<Command>> Supervisor::start(CommandSpec spec) {
  constexpr std::size_t longest_name = 1024;  // the tag and request id are kept after the end
  if (spec.request_id.size() > longest_name || spec.tag.value_or("").size() > longest_name) {
    return fail(Code::invalid_argument, "a tag or requestId has at most {} bytes", longest_name);
  }
  std::string fingerprint;
  if (!spec.request_id.empty()) {
    fingerprint = fingerprint_of(spec);
    for (const auto* commands : {&live_, &ended_}) {
      for (const auto& command : *commands) {
        if (command->request_id_ != spec.request_id) continue;
        if (command->fingerprint_ == fingerprint) return command;
        return fail(Code::already_exists, "requestId '{}' was used for another command", printable(spec.request_id));
      }
    }
  }
  if (limits_.live_commands == 0) return fail(Code::aborted, "the agent is stopping");  // see stop_all
  if (live_.size() >= limits_.live_commands) {
    return fail(Code::resource_exhausted, "the limit of {} live commands is reached", limits_.live_commands);
  }
  TRY(check_spec(spec));
  TRY(cgroups.check(spec.limits));
  TRY_LET(filters, seccomp.filters_for(spec.seccomp_profile));
  has_confined_any_ |= spec.limits.any() || !filters.empty();

  auto command = std::make_shared<Command>(spec, ++last_serial_, budget_, leftovers_);
  TRY(command->invocation_charge_.resize(spec.invocation.footprint(), "this command's arguments and variables"));
  command->fingerprint_ = std::move(fingerprint);
  supervising_.spawn(supervise(command, std::move(spec), std::move(filters)));
  return command;
}

Task<> Supervisor::until_thawed() {
  while (frozen_) co_await thawed_.wait();
}

Task<Result<>> Supervisor::launch(Command& command, CommandSpec spec, Filters filters) {
  if (frozen_ && spec.tag != system_tag) {
    const bool thawed = co_await unless(command.until_killed_or_deadline(spec.deadline), until_thawed());
    if (!thawed) co_return fail(Code::deadline_exceeded, "the workload stayed frozen until the command's timeout");
  }
  std::string cgroup = cgroups.root().empty() ? "" : cgroups.place_for(spec);
  try {
    co_return co_await command.launch(std::move(spec), std::move(filters), std::move(cgroup), reaper_.expect());
  } catch (const std::exception& exception) {
    co_return fail(Code::resource_exhausted, "cannot start the command: {}", exception.what());
  }
}

Task<> Supervisor::supervise(std::shared_ptr<Command> command, CommandSpec spec, Filters filters) {
  const auto place = live_.insert(live_.end(), command);
  auto launched = co_await launch(*command, std::move(spec), std::move(filters));
  reaper_.claim_early_exits();
  Journal::Entry entry = journal_entry(*command);
  if (!launched) entry.pid = 0;
  journal.add(std::move(entry));
  if (!launched) {
    live_.erase(place);
    command->fail_to_start(std::move(launched.error()));
    co_return;
  }
  log::debug("process started", {{"event_type", "process_start"}, {"pid", command->pid()}});
  co_await run_to_completion(place);
}

Task<> Supervisor::run_to_completion(std::list<std::shared_ptr<Command>>::iterator place) {
  std::shared_ptr<Command> command = *place;
  Journal::Entry entry = journal_entry(*command);  // now, since the invocation is cleared at the end
  co_await command->run(timeout_scope);
  entry.time = Clock::now();
  entry.ending = command->ending();
  journal.add(std::move(entry));
  log::debug("process ended",
             {{"event_type", "process_end"}, {"pid", command->pid()}, {"status", command->ending()->status()}});
  live_.erase(place);
  remember(std::move(command));
}

void Supervisor::remember(std::shared_ptr<Command> command) {
  ended_.push_back(std::move(command));
  if (ended_.size() > limits_.ended_commands) forget_oldest();
  if (forgetting_.size() == 0) forgetting_.spawn(forget_when_old());
  release_memory_soon();
}

void Supervisor::forget_oldest() {
  std::erase_if(forgotten_, [](const std::weak_ptr<Command>& held) { return held.expired(); });
  if (ended_.front().use_count() > 1) forgotten_.push_back(ended_.front());
  ended_.pop_front();
}

Task<> Supervisor::forget_when_old() {
  while (!ended_.empty()) {
    co_await sleep_until(ended_.front()->since_ + limits_.ended_time);
    while (!ended_.empty() && ended_.front()->since_ + limits_.ended_time <= Clock::now()) forget_oldest();
    release_memory_soon();
  }
}

std::shared_ptr<Command> Supervisor::find(const std::function<bool(const Command&)>& matches, bool or_ended) const {
  const auto live = std::find_if(live_.rbegin(), live_.rend(),
                                 [&](const auto& command) { return command->is_running() && matches(*command); });
  if (live != live_.rend()) return *live;
  if (!or_ended) return nullptr;
  const auto ended =
      std::find_if(ended_.rbegin(), ended_.rend(), [&](const auto& command) { return matches(*command); });
  return ended == ended_.rend() ? nullptr : *ended;
}

std::vector<std::shared_ptr<Command>> Supervisor::running() const {
  std::vector<std::shared_ptr<Command>> commands;
  for (const auto& command : live_) {
    if (command->is_running()) commands.push_back(command);
  }
  return commands;
}

void Supervisor::set_frozen(bool frozen) {
  frozen_ = frozen;
  thawed_.notify();
}

bool Supervisor::is_confined(pid_t pid) const {
  // Pid 0 is a process outside our pid namespace, which no command can be.
  if (!has_confined_any_ || pid == 0) return false;
  const auto state = seccomp_state(std::to_string(pid));
  if (!state || state != seccomp_state("self")) return true;
  if (cgroups.root().empty()) return false;
  const auto membership = read_file(fmt::format("/proc/{}/cgroup", pid));
  return !membership || CgroupTree::is_limited(*membership);
}

Task<> Supervisor::stop_all(Duration grace) {
  limits_.live_commands = 0;
  std::vector<Signalled> left;
  for (const auto& command : running()) {
    // An interactive shell ignores SIGTERM.
    std::ignore = command->signal(command->has_terminal() ? SIGHUP : SIGTERM, Scope::group);
    if (!command->is_pid_reused()) left.push_back({command->pid(), command->has_terminal()});
  }
  co_await within(grace, both(supervising_.until_empty(), until_gone(left)));
  for (const Signalled& one : left) one.kill();
  for (const auto& command : live_) command->kill();
  co_await within(grace, supervising_.until_empty());
}

}  // namespace envd::process
