#include "code/context.hpp"

#include "base/secret.hpp"

namespace envd::code {
namespace {

RunEnd shell_end(int exit_code) {
  RunEnd end{.exit_code = exit_code};
  // Stock clients ignore exit codes, and would take a failure for a success.
  if (exit_code != 0) end.error = {"ExitStatus", std::to_string(exit_code)};
  return end;
}

}  // namespace

Context::Context(process::Supervisor& supervisor, ContextSpec spec)
    : supervisor_(supervisor), spec_(std::move(spec)), id_(random_id(20)) {}

Task<Result<std::shared_ptr<Driver>>> Context::ready_driver() {
  while (!driver_) {
    if (closed_) co_return fail(Code::not_found, "context {} was deleted", id_);
    CO_TRY_LET(command, spec_.describe_command());
    command.tag = "code:" + (spec_.name.empty() ? id_ : spec_.name);
    CO_TRY_LET(driver, Driver::launch(supervisor_, spec_.language, std::move(command)));
    driver_ = driver;
    auto ready = co_await driver->until_ready();
    if (ready) has_started_ = true;
    if (ready || driver_ != driver) continue;  // the driver differs if the context was restarted meanwhile
    driver_.reset();
    co_return std::move(ready.error());
  }
  co_return driver_;
}

Task<Result<>> Context::warm_up() {
  const auto turn = co_await turn_.lock();
  CO_TRY(co_await ready_driver());
  co_return {};
}

Task<RunEnd> Context::execute_in_turn(const Cell& cell, Run& run) {
  const Language& language = spec_.language;
  for (bool is_retry = false;; is_retry = true) {
    auto ready = co_await ready_driver();
    if (!ready) co_return RunEnd{.refusal = std::move(ready.error())};
    const std::shared_ptr<Driver> driver = std::move(*ready);
    const bool has_begun = driver->has_adopted_cell();
    if (run.abandoned() && !has_begun) co_return RunEnd{};
    if (!is_retry && !has_begun) run.begin(++count_);
    if (!untold_loss_.empty()) {
      run.add(RunEvent::Kind::err, fmt::format("envd: before this run: {}\n", std::exchange(untold_loss_, {})));
    }

    std::string request = has_begun ? "" : language.request(cell, run.count());
    const Driver::Outcome outcome = co_await driver->execute(std::move(request), run);
    if (outcome.exit_code) co_return language.is_shell() ? shell_end(*outcome.exit_code) : RunEnd{};

    RunEnd end{.error = driver->cause_of_end()};
    if (driver_ != driver) co_return end;  // it was restarted or deleted
    driver_.reset();
    const bool died_while_idle = !outcome.began && !is_retry && !run.interrupted();
    if (died_while_idle || run.abandoned()) untold_loss_ = end.error->value;
    if (died_while_idle) continue;
    if (const auto code = driver->own_exit_code(); code && language.is_shell()) {
      if (run.interrupted()) untold_loss_ = end.error->value;  // an exit code alone does not say that the shell is gone
      end = shell_end(*code);
    }
    co_return end;
  }
}

Task<> Context::execute(Cell cell, std::shared_ptr<Run> run) {
  const auto place = queue_.emplace(queue_.end(), &cell, run);
  const auto turn = co_await unless(run->until_interrupted(), turn_.lock());
  if (!turn) {
    queue_.erase(place);
    co_return;
  }
  current_ = run;
  try {
    run->finish(co_await execute_in_turn(cell, *run));
  } catch (const std::exception& exception) {
    driver_.reset();
    run->finish({.refusal = fail(Code::internal, "{}", exception.what())});
  }
  current_.reset();
  queue_.erase(place);
}

void Context::interrupt() {
  if (current_) current_->interrupt();
}

Task<> Context::stop(RunError reason) {
  count_ = 0;
  untold_loss_.clear();
  const std::shared_ptr<Driver> driver = std::exchange(driver_, nullptr);
  if (!driver) co_return;
  driver->stop(std::move(reason));
  co_await driver->until_ended();
}

Task<> Context::restart() { return stop({"ContextRestarting", "The context was restarted."}); }

Task<> Context::close() {
  closed_ = true;
  return stop({"ExecutionAborted", "The context was deleted."});
}

}  // namespace envd::code
