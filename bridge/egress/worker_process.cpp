#include "bridge/egress/worker_process.hpp"

#include <array>

#include "base/log.hpp"
#include "bridge/egress/worker/worker.hpp"
#include "bridge/metrics/metrics.hpp"

namespace envd::egress {
namespace {

constexpr Duration idle_life = 30s;
constexpr Duration restart_interval = 1s;

}  // namespace

Result<> WorkerProcess::launch() {
  TRY_LET(ends, Channel::open());
  TRY_LET(nowhere, open_at(AT_FDCWD, "/dev/null", O_WRONLY));
  const std::array<char*, 1> no_environment{};
  // /proc/self/exe is the running binary even after a package upgrade, so both sides use the same message format.
  TRY_LET(pid, start_child("/proc/self/exe", {"envd-bridge", std::string(worker_command), sandbox_id_, roots_file_},
                           no_environment.data(), std::array{ends.theirs.get(), nowhere.get()}));
  running_ = std::make_shared<Running>(pid, std::move(ends.ours));
  launched_at_ = Clock::now();
  ++bridge::metrics().egress_worker_starts;
  if (idling_.size() == 0) idling_.spawn(stop_when_idle());
  return {};
}

Task<> WorkerProcess::stop_when_idle() {
  do {
    co_await sleep_for(idle_life);
  } while (running_.use_count() > 1 || Clock::now() < last_job_at_ + idle_life);
  running_.reset();
}

Task<Result<std::shared_ptr<Channel>>> WorkerProcess::start(const Job& job, Fd tunnel) {
  last_job_at_ = Clock::now();
  if (running_ && running_->jobs->is_closed()) {
    log::warn("an egress worker has died", {{"sandboxID", sandbox_id_}});
    running_.reset();
  }
  // Rate-limit restarts, so that a guest that can crash its worker cannot keep the bridge busy spawning more.
  while (!running_ && Clock::now() < launched_at_ + restart_interval)
    co_await sleep_until(launched_at_ + restart_interval);
  if (!running_) CO_TRY(launch());

  struct OpenJob {
    std::shared_ptr<Running> worker;
    std::unique_ptr<Channel> channel;
  };
  CO_TRY_LET(ends, Channel::open());
  const auto open = std::make_shared<OpenJob>(OpenJob{running_, std::move(ends.ours)});
  std::vector<int> descriptors{ends.theirs.get()};
  if (tunnel) descriptors.push_back(tunnel.get());
  CO_TRY(co_await open->worker->jobs->send(job, std::move(descriptors)));
  co_return std::shared_ptr<Channel>(open, open->channel.get());
}

}  // namespace envd::egress
