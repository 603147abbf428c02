#include "bridge/lifecycle/warm_pools.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"

namespace envd::bridge {
namespace {

constexpr int max_intervals_between_tries = 12;

bool fits(const MachineSize& wanted, const MachineSize& size) {
  return (wanted.cpu_count == 0 || wanted.cpu_count == size.cpu_count) &&
         (wanted.memory_mb == 0 || wanted.memory_mb == size.memory_mb);
}

bool is_outdated(const SandboxRecord& guest, const std::vector<TemplateInfo>& templates) {
  if (guest.build_id.empty()) return false;  // the launcher reports no build id
  const TemplateInfo* current = named(templates, guest.template_id);
  return !current || current->build_id != guest.build_id;
}

}  // namespace

void WarmPools::start(const PoolSizes& sizes) {
  for (const auto& [name, size] : sizes) upkeep_.spawn(keep_full(name, size));
  if (!sizes.empty()) upkeep_.spawn(replace_unhealthy_guests());
}

Task<> WarmPools::close() {
  upkeep_.cancel();
  // Discard the ready guests first, since one that is still starting may take minutes.
  for (const auto& [name, pool] : pools_) {
    for (const SandboxPtr& guest : pool.guests) (void)parts_.operations.start(fleet_.discard(guest));
  }
  pools_.clear();
  co_await parts_.operations.until_idle();
  for (const auto& [id, sandbox] : Fleet::Sandboxes(fleet_.all())) {
    if (sandbox->record().pooled) (void)parts_.operations.start(fleet_.discard(sandbox));
  }
  co_await parts_.operations.until_idle();
}

WarmPools::Pool* WarmPools::pool_for(const SandboxRecord& record) {
  const auto found = pools_.find(record.template_id);
  if (found == pools_.end() || found->second.guests.empty()) return nullptr;
  return fits(record.size, found->second.guests.front()->record().size) ? &found->second : nullptr;
}

Task<Result<SandboxPtr>> WarmPools::create(SandboxRecord record, request::Create request) {
  Admission::Reservation reservation;
  if (const Pool* const pool = pool_for(record)) {
    CO_TRY(parts_.admission.check_takes_creates());
    const Resources wanted = resources_of_sandbox(pool->guests.front()->record().size);
    CO_TRY_LET(admitted, co_await parts_.admission.admit_within_team(record.team, wanted));
    reservation = std::move(admitted);
    if (!pool_for(record)) reservation = {};  // other creates emptied the pool
  }
  if (Pool* const pool = pool_for(record)) {
    const SandboxPtr guest = pool->guests.front();
    pool->guests.pop_front();
    const request::Claim claim{record, request};
    Result<SandboxPtr> claimed = co_await fleet_.claim(guest, claim, std::move(reservation));
    // Refill only now, since booting a replacement would slow this call. The pools may have been closed meanwhile.
    if (const auto same = pools_.find(record.template_id); same != pools_.end()) same->second.shrunk.notify();
    if (claimed) co_return std::move(claimed);
    log::warn("a pooled guest failed",
              {{"sandboxID", guest->id()}, {"error", cut(claimed.error().message, '\n').first}});
    if (guest->record().settled()) (void)co_await fleet_.discard(guest);
  }
  co_return co_await fleet_.create(std::move(record), std::move(request));
}

PoolSizes WarmPools::ready() const {
  PoolSizes sizes;
  for (const auto& [name, pool] : pools_) sizes[name] = pool.guests.size();
  return sizes;
}

// Boots one guest at a time, so that filling a pool does not slow the sandboxes in use.
Task<> WarmPools::keep_full(std::string name, std::size_t size) {
  Pool& pool = pools_[name];
  const SandboxRecord record{.pooled = true, .template_id = name};
  const request::Create request;
  for (int failures = 0;;) {
    while (pool.guests.size() >= size) co_await pool.shrunk.wait();
    while (parts_.admission.is_draining) co_await sleep_for(interval_);
    const Result<SandboxPtr> guest = co_await parts_.operations.start(fleet_.create(record, request));
    failures = guest ? 0 : std::min(failures + 1, max_intervals_between_tries);
    if (guest) {
      pool.guests.push_back(*guest);
    } else {
      log::warn("cannot fill a warm pool", {{"templateID", name}, {"error", cut(guest.error().message, '\n').first}});
      co_await sleep_for(failures * interval_);
    }
  }
}

Task<> WarmPools::replace_unhealthy_guests() {
  while (true) {
    co_await sleep_for(interval_);
    const auto templates = co_await parts_.operations.start(parts_.machines.templates());
    for (auto& [name, pool] : pools_) {
      const std::deque<SandboxPtr> guests = pool.guests;  // a copy, since guests may be claimed meanwhile
      for (const SandboxPtr& guest : guests) {
        if (parts_.admission.is_draining) {
          discard(pool, guest, "the node is draining");
          continue;
        }
        if (templates && is_outdated(guest->record(), *templates)) {
          discard(pool, guest, "its template has changed");
          continue;
        }
        const Result<> answered = co_await fleet_.probe(*guest);
        if (!answered) discard(pool, guest, answered.error().message);
      }
    }
  }
}

void WarmPools::discard(Pool& pool, const SandboxPtr& guest, std::string_view reason) {
  if (std::erase(pool.guests, guest) == 0) return;
  log::info("replacing a pooled guest", {{"sandboxID", guest->id()}, {"reason", reason}});
  (void)parts_.operations.start(fleet_.discard(guest));
  pool.shrunk.notify();
}

}  // namespace envd::bridge
