// How a serving process hands over to a new one. Until the new one has read the state, every step can be undone.
#include <algorithm>

#include "base/log.hpp"
#include "bridge/commands/bridge.hpp"
#include "bridge/reload/candidate.hpp"
#include "bridge/reload/control.hpp"

namespace envd::bridge {
namespace {

using Kind = reload::Notice::Kind;

constexpr Duration poll_interval = 2ms;
// How long API calls may be delayed: half of the SDKs' request timeout.
constexpr Duration longest_hold = 30s;

Error busy(std::string_view work) { return fail(Code::unavailable, "the bridge stayed busy: {}", work); }

}  // namespace

Task<> Bridge::until_replaced() {
  if (!inheritance_.control) return forever();
  return reload::serve_reloads(inheritance_.control.get(), [this](Duration wait) { return reload(wait); });
}

std::string_view Bridge::lasting_work() const {
  if (builds_.running() > 0) return "a template is being built";
  if (api_.transfers() > 0) return "a file is being transferred, or an agent upgraded";
  const auto is_unsaved = [](const auto& entry) { return !entry.second->saved; };
  return std::ranges::any_of(fleet_.all(), is_unsaved) ? "a sandbox's state is not on disk" : "";
}

std::string_view Bridge::brief_work() const {
  if (operations_.size() > 0) return "a sandbox is being changed";
  return api_.calls() > 0 ? "the body of an API call is still arriving" : lasting_work();
}

// Waits for long work first, so that API calls are delayed only for short work. Traffic to running sandboxes is never
// delayed.
Task<Result<>> Bridge::hold_changes(Duration wait) {
  TimePoint deadline = Clock::now() + wait;
  while (!lasting_work().empty()) {
    if (Clock::now() >= deadline) co_return busy(lasting_work());
    co_await sleep_for(10 * poll_interval);
  }
  holds_calls_ = true;
  deadline = std::min(deadline, Clock::now() + longest_hold);
  while (!brief_work().empty()) {
    if (Clock::now() >= deadline) co_return busy(brief_work());
    co_await sleep_for(poll_interval);
  }
  operations_.hold();
  if (egress_) egress_->suspend();
  co_await suspend_logs();
  co_await attachments_.suspend();
  co_return {};
}

void Bridge::release_changes() {
  holds_calls_ = false;
  calls_released_.notify();
  if (process_.successor.has_taken_over()) return;
  operations_.release();
  if (egress_) egress_->resume();
  logs_.resume();
  commands_.resume();
  attachments_.resume();
}

Task<Result<>> Bridge::reload(Duration wait) {
  log::info("reloading");
  const struct Release {
    Bridge& bridge;
    ~Release() { bridge.release_changes(); }
  } release{*this};
  CO_TRY_LET(candidate, reload::Candidate::start());
  CO_TRY(co_await candidate->expect_notice(Kind::ready));
  CO_TRY(co_await hold_changes(wait));
  CO_TRY(inheritance_.send(candidate->mailbox(), uploads_.permits()));
  CO_TRY(co_await candidate->expect_notice(Kind::loaded));

  process_.successor.take_over(candidate->promote());
  finishing_.spawn(server_->retire());
  finishing_.spawn(process_.successor.finish_egress(egress_.get()));
  finishing_.spawn(tell_successor_to_serve());
  log::info("replaced", {{"connections", server_->connections()}});
  co_return {};
}

Task<> Bridge::tell_successor_to_serve() {
  co_await next_turn();  // lets open requests hand over their sockets first
  process_.successor.mailbox().post({.kind = Kind::serve, .is_first = process_.is_first});
}

Task<> Bridge::retire() {
  inheritance_ = {};
  co_await stop_upkeep();
  const auto finish = [this]() -> Task<> {
    co_await finishing_.until_empty();
    co_await predecessors_.until_streams_end();
    co_await process_.successor.mailbox().until_sent();
  };
  const auto gone = [this]() -> Task<> { (void)co_await process_.successor.until_gone(); };
  const bool has_finished = co_await unless(gone(), finish());
  if (!has_finished) co_await within(options_.drain_timeout, server_->drain());
}

}  // namespace envd::bridge
