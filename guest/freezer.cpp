#include "guest/freezer.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"
#include "guest/files.hpp"
#include "guest/mounts.hpp"

namespace envd::guest {
namespace {

constexpr auto longest_freeze = 10min;
constexpr auto poll_interval = 2ms;

// One cgroup a line; the kernel allows no newline in their names.
std::string record_file() { return run_path("frozen"); }

// Empty if the agent is in `root` itself or outside it.
std::string own_cgroup(const std::string& root) {
  const auto memberships = read_file("/proc/self/cgroup");
  if (!memberships) return {};
  const std::string inside = resolved(root) + '/';
  for (const std::string_view line : lines(*memberships)) {
    if (!line.starts_with("0::")) continue;
    for (const Mount& mount : current_mounts()) {
      const std::string path = mount.path + std::string(line.substr(3));
      if (mount.type == "cgroup2" && path.starts_with(inside)) return path.substr(inside.size());
    }
  }
  return {};
}

Result<> set_frozen(const std::string& root, const std::string& cgroup, bool frozen) {
  return write_control(fmt::format("{}/{}/cgroup.freeze", root, cgroup), frozen ? "1" : "0");
}

// Writes the targets, with those already `held`, to the record file before freezing any.
FreezeOutcome freeze_cgroups(const std::string& root, std::vector<std::string> held, FreezeMode mode,
                             std::size_t limit) {
  FreezeOutcome outcome{plan_freeze(root, own_cgroup(root), held, mode, limit)};
  for (const std::string& target : outcome.plan.targets) {
    if (std::find(held.begin(), held.end(), target) == held.end()) held.push_back(target);
  }
  if (const auto saved = put_file(record_file(), join(held, "\n"), 0600); !saved) {
    log::warn("a restart of the agent would forget this freeze", {{"error", saved.error().message}});
  }
  for (const std::string& target : outcome.plan.targets) {
    if (const auto asked = set_frozen(root, target, true)) {
      outcome.requested.push_back(target);
    } else {
      log::warn("cannot freeze a cgroup", {{"error", asked.error().message}});
    }
  }
  return outcome;
}

Result<> thaw_cgroups(const std::string& root, const std::vector<std::string>& cgroups) {
  Result<> outcome;
  for (const std::string& cgroup : cgroups) {
    auto thawed = set_frozen(root, cgroup, false);
    if (!thawed && thawed.error().os_error != ENOENT) outcome = std::move(thawed);
  }
  if (outcome) ::unlink(record_file().c_str());
  return outcome;
}

bool log_is_on_root() {
  struct stat output{};
  struct stat root{};
  return ::fstat(STDERR_FILENO, &output) == 0 && ::stat("/", &root) == 0 && S_ISREG(output.st_mode) &&
         output.st_dev == root.st_dev;
}

// `done_already` is the errno that means the filesystem is already in the requested state.
Task<Result<>> control_root(unsigned long request, int done_already, const char* verb) {
  auto job = [=]() -> Result<> {
    TRY_LET(root, open_at(AT_FDCWD, "/", O_RDONLY | O_DIRECTORY));
    if (::ioctl(root.get(), request, 0) == 0 || errno == done_already) return {};
    return os_error(errno, "{} the root filesystem", verb).with_code(Code::internal);
  };
  co_return co_await blocking(job, Lane::own_thread);
}

}  // namespace

WorkloadFreezer::WorkloadFreezer(std::string root, std::function<void(bool)> announce)
    : root_(std::move(root)), announce_(std::move(announce)), deadline_(Clock::now() + longest_freeze) {
  if (root_.empty()) return;
  if (const auto record = read_file(record_file())) {
    for (const std::string_view cgroup : split(*record, '\n')) {
      if (!cgroup.empty()) frozen_.emplace_back(cgroup);
    }
  }
  // E2B's envd keeps no record of what it has frozen, and always thaws these cgroups, so take them over if frozen.
  for (const std::string_view cgroup : upstream_workload) {
    if (is_frozen(root_, cgroup) && std::ranges::count(frozen_, cgroup) == 0) frozen_.emplace_back(cgroup);
  }
  announce_(!frozen_.empty());
  watchdog_.spawn(thaw_when_forgotten());
}

Task<Result<FreezeOutcome>> WorkloadFreezer::freeze(FreezeMode mode, std::size_t limit) {
  if (root_.empty()) co_return FreezeOutcome();
  const auto turn = co_await turn_.lock();
  announce_(true);
  auto job = [root = root_, held = frozen_, mode, limit] { return freeze_cgroups(root, held, mode, limit); };
  FreezeOutcome outcome = co_await blocking(job, Lane::own_thread);
  for (const std::string& cgroup : outcome.requested) {
    if (std::find(frozen_.begin(), frozen_.end(), cgroup) == frozen_.end()) frozen_.push_back(cgroup);
  }
  deadline_ = Clock::now() + longest_freeze;
  announce_(!frozen_.empty());
  changed_.notify();
  log::info("froze the workload", {{"cgroups", outcome.requested.size()}});
  co_return std::move(outcome);
}

Task<FreezeProgress> WorkloadFreezer::wait(std::vector<std::string> cgroups, Duration limit) {
  const TimePoint deadline = Clock::now() + limit;
  FreezeProgress progress;
  for (Duration pause = poll_interval;; pause = std::min<Duration>(pause * 2, 50ms)) {
    std::erase_if(cgroups, [&](const std::string& cgroup) {
      const auto events = read_file(fmt::format("{}/{}/cgroup.events", root_, cgroup));
      if (events && !contains(*events, "frozen 1")) return false;
      ++(events ? progress.frozen : progress.unreadable);
      return true;
    });
    progress.running = static_cast<int>(cgroups.size());
    if (cgroups.empty() || frozen_.empty() || Clock::now() >= deadline) co_return progress;
    co_await sleep_until(std::min(deadline, Clock::now() + pause));
  }
}

Task<Result<>> WorkloadFreezer::thaw() {
  const auto turn = co_await turn_.lock();
  if (!frozen_.empty()) {
    auto job = [root = root_, cgroups = frozen_] { return thaw_cgroups(root, cgroups); };
    CO_TRY(co_await blocking(job, Lane::own_thread));
    frozen_.clear();
    changed_.notify();
    log::info("thawed the workload");
  }
  announce_(false);
  co_return {};
}

Task<> WorkloadFreezer::thaw_when_forgotten() {
  while (true) {
    while (frozen_.empty()) co_await changed_.wait();
    const bool changed = co_await unless(sleep_until(deadline_), changed_.next());
    if (changed) continue;
    log::warn("nobody has thawed the workload in 10 minutes");
    deadline_ = Clock::now() + longest_freeze;
    const Result<> thawed = co_await thaw();
    if (!thawed) log::error("cannot thaw the workload", {{"error", thawed.error().message}});
  }
}

Task<Result<>> RootFreezer::freeze() {
  const auto turn = co_await turn_.lock();
  log::info("freezing the root filesystem");
  if (log_is_on_root()) log::hold(true);
  const Result<> outcome = co_await control_root(FIFREEZE, EBUSY, "freeze");
  if (outcome) frozen_ = true;
  if (!frozen_) log::hold(false);
  co_return outcome;
}

Task<Result<>> RootFreezer::thaw() {
  const auto turn = co_await turn_.lock();
  CO_TRY(co_await control_root(FITHAW, EINVAL, "thaw"));
  frozen_ = false;
  log::hold(false);
  co_return {};
}

}  // namespace envd::guest
