#include "code/saved.hpp"

#include <algorithm>

#include "code/contexts.hpp"

namespace envd::code {

SavedRun Run::save() const {
  SavedRun saved{id_, count_, events_, has_update_, interrupted_, abandoned_, end_.has_value()};
  if (!end_) return saved;
  if (end_->refusal) saved.refusal = handover::SavedError::of(*end_->refusal);
  saved.error = end_->error;
  saved.exit_code = end_->exit_code;
  return saved;
}

Run::Run(const SavedRun& saved) : id_(saved.id), count_(saved.count) {
  for (const RunEvent& event : saved.events) add(event.kind, event.text);
  if (saved.has_ended) end_ = {.error = saved.error, .exit_code = saved.exit_code};
  if (saved.refusal) end_->refusal = saved.refusal->restore();
  has_update_ = saved.has_news;
  interrupted_ = saved.interrupted;
  abandoned_ = saved.abandoned;
}

Result<SavedContext> Context::save() const {
  SavedContext saved{id_,   spec_.user,   spec_.cwd, spec_.save_request(), spec_.is_default,
                     false, has_started_, count_,    untold_loss_};
  if (driver_) {
    TRY_LET(driver, driver_->save());
    saved.driver = std::move(driver);
  }
  if (current_ && !(saved.driver && saved.driver->progress))
    return handover::busy("an interpreter is starting or ending");
  for (const auto& [cell, run] : queue_) {
    saved.runs.push_back(run->save());
    if (run != current_) saved.runs.back().cell = *cell;
  }
  return saved;
}

Context::Context(process::Supervisor& supervisor, ContextSpec spec, const SavedContext& saved,
                 const process::Supervisor::Adopted& commands)
    : supervisor_(supervisor),
      spec_(std::move(spec)),
      id_(saved.id),
      count_(saved.count),
      untold_loss_(saved.unreported_state_loss),
      has_started_(saved.has_started) {
  if (saved.driver)
    driver_ = std::make_shared<Driver>(spec_.language, commands.at(saved.driver->command), *saved.driver);
}

Result<Contexts::State> Contexts::save() const {
  State state{last_run_id_};
  std::size_t runs = 0;
  for (const auto& context : contexts_) {
    TRY_LET(saved, context->save());
    saved.is_unused = std::ranges::count(unused_defaults_, context.get()) > 0;
    runs += saved.runs.size();
    state.contexts.push_back(std::move(saved));
  }
  if (runs != background_.size()) return handover::busy("a context is being deleted");
  return state;
}

Result<Contexts::Runs> Contexts::adopt(State state, const process::Supervisor::Adopted& commands,
                                       const SpecMaker& spec_of) {
  last_run_id_ = state.last_run_id;
  Runs runs;
  for (SavedContext& saved : state.contexts) {
    TRY_LET(spec, spec_of(saved));
    spec.is_default = saved.is_default;
    const auto context =
        contexts_.emplace_back(std::make_shared<Context>(supervisor_, std::move(spec), saved, commands));
    if (saved.is_unused) unused_defaults_.push_back(context.get());
    for (SavedRun& each : saved.runs) {
      Charge charge;
      charge.force(each.cell.code.size() + footprint_of(each.cell.env));
      const auto run = runs[each.id] = std::make_shared<Run>(each);
      background_.spawn(execute(context, std::move(each.cell), run, std::move(charge)));
    }
  }
  return runs;
}

}  // namespace envd::code
