#include "bridge/lifecycle/admission.hpp"

#include <sys/statvfs.h>

#include "base/counted.hpp"
#include "base/meminfo.hpp"
#include "bridge/metrics/metrics.hpp"

namespace envd::bridge {
namespace {

// A launch that takes longer is presumably blocked, and stops counting against --max-launches.
constexpr Duration slow_launch = 30s;

Error refusal(std::string_view limit, const Error& error) {
  ++metrics().admission_refusals[limit];
  return error.with_status(too_many_requests);
}

bool exceeds(std::int64_t used, std::int64_t more, std::int64_t limit) { return more > 0 && more > limit - used; }

Result<> check_team(std::string_view team, const Resources& used, const Resources& more, const Resources& limits) {
  if (exceeds(used.sandboxes, more.sandboxes, limits.sandboxes)) {
    return refusal("team_sandboxes",
                   fail(Code::permission_denied, "team '{0}' has {1} sandboxes, and its limit is sandboxes={2}", team,
                        used.sandboxes, limits.sandboxes));
  }
  for (const auto& [limit, name, megabytes] :
       {std::tuple("team_memory", "memory", &Resources::memory_mb), {"team_disk", "disk", &Resources::disk_mb}}) {
    if (!exceeds(used.*megabytes, more.*megabytes, limits.*megabytes)) continue;
    return refusal(limit, fail(Code::permission_denied,
                               "team '{0}' has {2} MiB of {1} and asks for {3} more, but its limit is {1}={4}M", team,
                               name, used.*megabytes, more.*megabytes, limits.*megabytes));
  }
  return {};
}

}  // namespace

Admission::Reservation::Reservation(Admission& admission, std::string team, Resources resources)
    : admission_(&admission), team_(std::move(team)), resources_(resources) {
  admission.total_ = admission.total_ + resources;
  admission.by_team_[team_] = admission.by_team_[team_] + resources;
}

Admission::Reservation::~Reservation() {
  if (!admission_) return;
  admission_->total_ = admission_->total_ - resources_;
  Resources& teams = admission_->by_team_[team_];
  teams = teams - resources_;
}

void Admission::Reservation::swap(Reservation& other) noexcept {
  std::swap(admission_, other.admission_);
  std::swap(team_, other.team_);
  std::swap(resources_, other.resources_);
}

Admission::Admission(HostLimits limits, std::string state_directory)
    : limits_(limits), state_directory_(std::move(state_directory)), launches_(limits.launches, slow_launch) {}

Resources Admission::used_by(const std::string& team) const {
  const auto found = by_team_.find(team);
  return found == by_team_.end() ? Resources() : found->second;
}

Result<> Admission::check_takes_creates() const {
  if (is_draining)
    return refusal("draining", fail(Code::resource_exhausted, "this node is draining, and takes no new sandboxes"));
  return {};
}

Result<> Admission::check_free_memory() const {
  TRY_LET(meminfo, read_file("/proc/meminfo"));
  const std::size_t available = meminfo_bytes(meminfo, "MemAvailable");
  const std::size_t kept = limits_.free_memory.value_or(meminfo_bytes(meminfo, "MemTotal") / 20);
  if (available >= kept) return {};
  return refusal("free_memory",
                 fail(Code::resource_exhausted, "this host has {} MiB of memory left, and keeps {} (--min-free-memory)",
                      available >> 20, kept >> 20));
}

Result<> Admission::check_free_space() const {
  TRY(check_free_memory());
  struct statvfs disk{};
  if (::statvfs(state_directory_.c_str(), &disk) < 0) return {};
  const std::size_t available = disk.f_bavail * disk.f_frsize;
  if (available >= limits_.free_disk) return {};
  return refusal("free_disk",
                 fail(Code::resource_exhausted, "this host has {} MiB of disk left, and keeps {} (--min-free-disk)",
                      available >> 20, limits_.free_disk >> 20));
}

Result<> Admission::check_host(Resources more) const {
  if (exceeds(total_.sandboxes, more.sandboxes, static_cast<std::int64_t>(limits_.sandboxes))) {
    return refusal("sandboxes", fail(Code::resource_exhausted, "this bridge has its {} sandboxes (--max-sandboxes)",
                                     limits_.sandboxes));
  }
  const auto memory_mb = static_cast<std::int64_t>(limits_.memory >> 20);
  if (limits_.memory == 0 || !exceeds(total_.memory_mb, more.memory_mb, memory_mb)) return {};
  return refusal("memory", fail(Code::resource_exhausted,
                                "this host's guests have {} MiB of memory and {} more are asked for, but it allows {} "
                                "(--max-memory)",
                                total_.memory_mb, more.memory_mb, memory_mb));
}

Task<Result<Admission::Reservation>> Admission::reserve(std::string team, Resources wanted, Resources for_team,
                                                        Resources for_host) {
  CO_TRY(check_host(for_host));
  const Resources limits = limits_of(team);
  const auto is_limited = [&](auto member) { return for_team.*member > 0 && limits.*member != unlimited; };
  if (!is_limited(&Resources::sandboxes) && !is_limited(&Resources::memory_mb) && !is_limited(&Resources::disk_mb))
    co_return Reservation(*this, team, wanted);

  // Fail early if this host's usage alone exceeds the limit, before querying other nodes.
  CO_TRY(check_team(team, used_by(team), for_team, limits));
  const Mutex::Lock turn = co_await turns_[team].lock();
  CO_TRY_LET(elsewhere, co_await count_elsewhere(team));
  CO_TRY(check_team(team, used_by(team) + elsewhere.resources, for_team, limits));
  CO_TRY(check_host(for_host));
  co_return Reservation(*this, team, wanted);
}

Task<Result<Admission::Reservation>> Admission::admit(std::string team, Resources wanted, Resources held) {
  return reserve(std::move(team), wanted, wanted - held, wanted - held);
}

Task<Result<Admission::Reservation>> Admission::admit_within_team(std::string team, Resources wanted) {
  return reserve(std::move(team), wanted, wanted, {});
}

Task<Result<Throttle::Slot>> Admission::wait_to_launch() {
  if (waiting_ >= limits_.queued_launches && launches_.is_full()) {
    co_return refusal(
        "queued_launches",
        fail(Code::resource_exhausted, "{} sandboxes are waiting to start already (--max-queued-launches)", waiting_));
  }
  const Counted counted(waiting_);
  Throttle::Slot slot = co_await launches_.enter();
  CO_TRY(check_free_space());  // again, since earlier launches may have used it
  co_return std::move(slot);
}

}  // namespace envd::bridge
