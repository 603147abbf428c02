// Manages one sandbox's worker process, which starts with the first job and stops after an idle timeout.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/child.hpp"
#include "base/task_group.hpp"
#include "bridge/egress/worker/messages.hpp"
#include "rpc/channel.hpp"

namespace envd::egress {

class WorkerProcess {
 public:
  WorkerProcess(std::string sandbox_id, std::string roots_file)
      : sandbox_id_(std::move(sandbox_id)), roots_file_(std::move(roots_file)) {}

  // The job lasts as long as the channel. `tunnel` may be empty.
  Task<Result<std::shared_ptr<Channel>>> start(const Job& job, Fd tunnel);

 private:
  struct Running {
    Running(pid_t pid, std::unique_ptr<Channel> channel) : child(pid), jobs(std::move(channel)) {}
    Child child;
    std::unique_ptr<Channel> jobs;
  };

  Result<> launch();
  Task<> stop_when_idle();

  std::string sandbox_id_;
  std::string roots_file_;
  std::shared_ptr<Running> running_;  // each job holds it too
  TimePoint launched_at_;
  TimePoint last_job_at_;
  TaskGroup idling_;
};

}  // namespace envd::egress
