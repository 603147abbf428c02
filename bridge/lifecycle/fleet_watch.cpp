// The requests that the bridge makes by itself: at a deadline, after a failure, and when a guest may have crashed.
#include <algorithm>

#include "base/log.hpp"
#include "base/loop.hpp"
#include "bridge/lifecycle/fleet.hpp"
#include "bridge/metrics/metrics.hpp"

namespace envd::bridge {
namespace {

constexpr int guest_timeouts_between_checks = 3;
// A rate limit, since any client can trigger an early health check by making a dial fail.
constexpr Duration least_between_checks = 1s;

}  // namespace

Task<> Fleet::watch(SandboxPtr sandbox, TimePoint last_check) {
  TimePoint next_retry = TimePoint::max();
  while (is_current(sandbox)) {
    next_retry =
        sandbox->needs_recovery() ? std::min(next_retry, Clock::now() + options_.retry_interval) : TimePoint::max();
    const TimePoint due = std::min(next_retry, sandbox->deadline());
    std::optional<Throttle::Slot> suspect =
        co_await unless(first_of(sandbox->updated.next(), sleep_until(due)), until_inspection_due(sandbox, last_check));
    if (suspect) {
      (void)co_await parts_.operations.start(reconcile(sandbox->id(), std::move(*suspect)));
    } else if (Clock::now() >= due) {
      (void)co_await parts_.operations.start(recover_or_expire(sandbox));
      next_retry = TimePoint::max();
    }
  }
}

// Ends when the guest needs inspecting: when a running one fails a probe, and periodically for a paused one, which
// cannot be probed. A registered guest is never inspected; its owner monitors it.
Task<Throttle::Slot> Fleet::until_inspection_due(SandboxPtr sandbox, TimePoint& last_check) {
  if (!sandbox->record().launched || !sandbox->record().visible()) co_await forever();
  const Duration interval = guest_timeouts_between_checks * options_.guest_timeout;
  const std::shared_ptr<Guest> guest = sandbox->endpoint()->guest();
  for (bool answers = true; answers;) {
    Task<> failed_dial = guest ? guest->until_unreachable() : forever();
    co_await first_of(sleep_until(last_check + interval), std::move(failed_dial));
    co_await sleep_until(last_check + std::min(interval, least_between_checks));
    answers = false;
    if (guest) answers = static_cast<bool>(co_await parts_.agents.probe(*guest));
    if (answers) last_check = Clock::now();
  }
  Throttle::Slot slot = co_await inspections_.enter();
  last_check = Clock::now();
  co_return std::move(slot);
}

// A failed probe proves nothing: the guest may be busy, or its agent restarting. Only the launcher can confirm an exit.
Task<Result<>> Fleet::reconcile(std::string id, [[maybe_unused]] Throttle::Slot slot) {
  CO_TRY_LET(held, co_await hold(id));
  CO_TRY_LET(status, co_await steps_.inspect(held.record()));
  const Request request = request::Reconcile{std::move(status)};
  co_return co_await run(held, request);
}

Task<Result<>> Fleet::recover_or_expire(SandboxPtr sandbox) {
  Mutex::Lock lock = co_await sandbox->turn.lock();
  const Held held(sandbox, std::move(lock));
  if (is_current(sandbox)) co_await settle(held);
  if (!is_current(sandbox) || sandbox->deadline() > Clock::now()) co_return {};
  ++metrics().expirations;
  log::info("sandbox timed out", {{"sandboxID", sandbox->id()}});
  const Request request = request::Expire();
  Result<> expired = co_await run(held, request);
  sandbox->endpoint()->note_use();  // if the pause failed, this delays the next attempt
  co_return std::move(expired);
}

}  // namespace envd::bridge
