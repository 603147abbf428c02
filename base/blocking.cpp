#include "base/blocking.hpp"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <cstdint>
#include <deque>
#include <mutex>
#include <stdexcept>

#include "base/loop.hpp"
#include "base/task_group.hpp"

namespace envd::detail {
namespace {

constexpr std::size_t usual_threads = 4;
constexpr std::size_t max_threads = 512;
constexpr std::size_t stack_size = 512 << 10;
constexpr Duration idle_timeout = 1s;
constexpr Duration stall = 5ms;

bool is_dedicated(Lane lane) { return lane == Lane::transfer || lane == Lane::own_thread; }

class Pool {
 public:
  void submit(std::shared_ptr<PoolJob> job, Lane lane) {
    std::unique_lock lock(mutex_);
    job->lane = lane == Lane::transfer && shared_threads() >= max_threads ? Lane::normal : lane;
    const bool goes_first = is_dedicated(job->lane);
    const bool no_idle_thread = queue_.size() >= threads_ - busy_;
    if (no_idle_thread && (goes_first || shared_threads() < usual_threads)) {
      const int error = add_thread();
      if (threads_ == 0) throw std::runtime_error(os_error(error, "start a thread").message);
    }
    queue_.insert(goes_first ? queue_.begin() : queue_.end(), std::move(job));
    const bool backlog = queue_.size() > threads_ - busy_;
    lock.unlock();
    work_.notify_one();
    if (backlog && !watching_) spawn(watch_for_stalls());
  }

  // Called when the job's caller stops waiting for it.
  void abandon(const std::shared_ptr<PoolJob>& job) {
    const std::lock_guard lock(mutex_);
    if (job->lane == Lane::own_thread) return;
    if (job->state == PoolJob::State::queued) std::erase(queue_, job);
    if (job->state == PoolJob::State::running && job->lane == Lane::transfer) {
      job->lane = Lane::normal;  // if it is stuck, it must count against the bound
      --dedicated_;
    }
  }

  std::size_t jobs() {
    const std::lock_guard lock(mutex_);
    return busy_ + queue_.size();
  }

 private:
  // Dedicated threads do not count against the limits, or enough long transfers would starve all other jobs.
  std::size_t shared_threads() const { return threads_ - dedicated_; }

  // Returns an errno.
  int add_thread() {
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setstacksize(&attributes, stack_size);
    ::pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    // Only the loop thread handles signals. The new thread inherits this mask; ASan would undo one set as an attribute.
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    const auto entry = [](void* pool) -> void* {
      static_cast<Pool*>(pool)->work();
      return nullptr;
    };
    pthread_t thread{};
    const int error = ::pthread_create(&thread, &attributes, entry, this);
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    ::pthread_attr_destroy(&attributes);
    if (error == 0) ++threads_;
    return error;
  }

  // The last thread stays: once the workload has used up the pids, no other could be started.
  bool wait_for_job(std::unique_lock<std::mutex>& lock) {
    const auto has_job = [this] { return !queue_.empty(); };
    if (!work_.wait_for(lock, idle_timeout, has_job) && shared_threads() == 1) work_.wait(lock, has_job);
    return has_job();
  }

  void work() {
    std::unique_lock lock(mutex_);
    for (bool is_surplus = false; !is_surplus && wait_for_job(lock);) {
      std::shared_ptr<PoolJob> job = std::move(queue_.front());
      queue_.pop_front();
      ++busy_;
      job->state = PoolJob::State::running;
      if (is_dedicated(job->lane)) ++dedicated_;
      lock.unlock();
      try {
        job->run();
      } catch (...) {
        job->exception = std::current_exception();
      }
      // Mark the thread idle before notifying the loop, or the caller's next job would start another thread.
      lock.lock();
      --busy_;
      job->state = PoolJob::State::done;
      if (is_dedicated(job->lane)) --dedicated_;
      ++finished_;
      lock.unlock();
      post_to_loop([done = std::move(job)] { done->finished.notify(); });
      lock.lock();
      // A thread over the limit exits, as it would only get stuck too, unless the next job is guaranteed a thread.
      is_surplus = shared_threads() > max_threads && !queue_.empty() && queue_.front()->lane == Lane::normal;
    }
    --threads_;
  }

  void relieve_stall() {
    if (shared_threads() >= max_threads) {
      const auto command = std::ranges::find(queue_, Lane::command, &PoolJob::lane);
      if (command == queue_.end()) return;
      std::rotate(queue_.begin(), command, command + 1);
    }
    add_thread();
  }

  Task<> watch_for_stalls() {
    watching_ = true;
    for (std::uint64_t seen = -1; watching_;) {
      co_await sleep_for(stall);
      const std::lock_guard lock(mutex_);
      watching_ = !queue_.empty();
      if (watching_ && finished_ == seen && busy_ == threads_) relieve_stall();
      seen = finished_;
    }
  }

  std::mutex mutex_;
  std::condition_variable work_;
  std::deque<std::shared_ptr<PoolJob>> queue_;
  std::size_t threads_ = 0;
  std::size_t busy_ = 0;
  std::size_t dedicated_ = 0;
  std::uint64_t finished_ = 0;
  bool watching_ = false;  // used only on the loop thread
};

Pool& pool() {
  static auto* const only = new Pool;  // never destroyed: a thread may be stuck in the kernel
  return *only;
}

}  // namespace

void submit(std::shared_ptr<PoolJob> job, Lane lane) { pool().submit(std::move(job), lane); }

Task<> run_on_pool(std::shared_ptr<PoolJob> job, Lane lane) {
  submit(job, lane);
  const struct AbandonGuard {
    const std::shared_ptr<PoolJob>& left;
    ~AbandonGuard() { pool().abandon(left); }
  } guard{job};
  co_await job->finished.wait();
  if (job->exception) std::rethrow_exception(job->exception);
}

}  // namespace envd::detail

std::size_t envd::pool_jobs() { return detail::pool().jobs(); }
