// Saving commands for an upgrade of the agent, and adopting them after it.
#include "base/handover.hpp"

#include "process/supervisor.hpp"

namespace envd::process {

Result<Command::State> Command::save() const {
  if (phase_ == Phase::starting) return handover::busy("a command is starting");
  if (phase_ == Phase::running && child_->exit) return handover::busy("a command is exiting");
  const auto keep = [](const Stream* stream) { return handover::keep(stream ? stream->fd() : -1); };
  State state{.serial = serial_,
              .invocation = invocation_,
              .tag = tag_,
              .request_id = request_id_,
              .fingerprint = fingerprint_,
              .user_name = user_name_,
              .has_terminal = has_terminal_,
              .pid = pid_,
              .since = since_,
              .deadline = deadline_,
              .exit = exit_,
              .ending = ending_,
              .out = keep(sources_[0].stream.get()),
              .err = keep(sources_[1].stream.get()),
              .in = keep(input_.stream()),
              .receipts = input_.receipts(),
              .output = output_.save()};
  if (cgroup_) state.cgroup = cgroup_->save();
  if (const auto left = cgroup_after_end_.lock()) state.cgroup_after_end = left->path();
  return state;
}

Command::Command(State state, std::shared_ptr<OutputBudget> budget, Leftovers& leftovers, Reaper& reaper)
    : leftovers_(leftovers),
      serial_(state.serial),
      invocation_(std::move(state.invocation)),
      tag_(std::move(state.tag)),
      request_id_(std::move(state.request_id)),
      fingerprint_(std::move(state.fingerprint)),
      user_name_(std::move(state.user_name)),
      has_terminal_(state.has_terminal),
      deadline_(state.deadline),
      exit_(state.exit),
      ending_(state.ending),
      since_(state.since),
      pid_(state.pid),
      output_(std::move(budget)) {
  output_.adopt(std::move(state.output));
  if (ending_) {
    phase_ = Phase::ended;
    if (!state.cgroup_after_end.empty()) cgroup_after_end_ = leftovers.find_cgroup(state.cgroup_after_end);
    output_.close();
    return;
  }
  phase_ = exit_ ? Phase::exited : Phase::running;
  invocation_charge_.force(invocation_.footprint());
  child_ = exit_ ? std::make_shared<Child>() : reaper.adopt(pid_);
  if (exit_) child_->exit.emplace();
  if (state.cgroup) cgroup_ = std::make_shared<Cgroup>(*state.cgroup);
  // A terminal is both the first output and the input.
  Fd out = handover::take(state.out);
  open_streams(std::move(out), handover::take(state.err), handover::take(state.in));
  if (exit_) input_.close();
  input_.set_receipts(state.receipts);
}

Result<Supervisor::State> Supervisor::save() const {
  State state{.last_serial = last_serial_, .has_confined_any = has_confined_any_, .leftovers = leftovers_.save()};
  for (const auto* commands : {&live_, &ended_}) {
    for (const auto& command : *commands) {
      TRY_LET(saved, command->save());
      state.commands.push_back(std::move(saved));
    }
  }
  for (const std::weak_ptr<Command>& held : forgotten_) {
    if (held.expired()) continue;
    TRY_LET(saved, held.lock()->save());
    state.forgotten.push_back(std::move(saved));
  }
  state.journal.assign(journal.entries.begin(), journal.entries.end());
  return state;
}

Supervisor::Adopted Supervisor::adopt(State state) {
  last_serial_ = state.last_serial;
  has_confined_any_ = state.has_confined_any;
  leftovers_.adopt(state.leftovers);
  journal.entries.assign(state.journal.begin(), state.journal.end());
  Adopted adopted;
  const auto restore = [&](Command::State& saved) {
    const std::uint64_t serial = saved.serial;
    return adopted[serial] = std::make_shared<Command>(std::move(saved), budget_, leftovers_, reaper_);
  };
  for (Command::State& saved : state.forgotten) forgotten_.push_back(restore(saved));
  for (Command::State& saved : state.commands) {
    const std::shared_ptr<Command> command = restore(saved);
    if (command->ending()) {
      remember(command);
    } else {
      supervising_.spawn(resume(command));
    }
  }
  return adopted;
}

Task<> Supervisor::resume(std::shared_ptr<Command> command) {
  const auto place = live_.insert(live_.end(), command);
  co_await next_turn();  // its readers attach first
  co_await run_to_completion(place);
}

}  // namespace envd::process
