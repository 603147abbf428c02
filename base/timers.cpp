// Every sleep on the loop, behind one timerfd. Asio's own timers would cost a system call for each piece of a stream,
// and wake an idle agent every five minutes.
#include <sys/timerfd.h>

#include <map>
#include <stdexcept>

#include "base/loop.hpp"

namespace envd {
namespace {

class Timers {
 public:
  using Queue = std::multimap<TimePoint, Event*>;

  // Never destroyed, like the loop.
  static Timers& get() {
    static auto* const instance = new Timers;
    return *instance;
  }

  Queue::iterator add(TimePoint deadline, Event& expired) {
    if (deadline < armed_for_) arm(deadline);
    return queue_.emplace(deadline, &expired);
  }

  // Most sleeps are cancelled, so the timerfd is left armed and may fire spuriously, unless the queue is now empty.
  void remove(Queue::iterator place) {
    queue_.erase(place);
    if (queue_.empty() && armed_for_ != never) arm(never);
  }

 private:
  static constexpr TimePoint never = TimePoint::max();

  Timers() : timerfd_(Fd(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC))), runner_(run()) {
    if (timerfd_.fd() < 0) throw std::runtime_error(os_error(errno, "timerfd_create").message);
    runner_.start();
  }

  // Also clears an expiration that has not been read.
  void arm(TimePoint deadline) {
    armed_for_ = deadline;
    const Duration time = deadline == never ? 0ns : std::max<Duration>(deadline.time_since_epoch(), 1ns);
    const itimerspec setting{.it_value = {time / 1s, time % 1s / 1ns}};
    ::timerfd_settime(timerfd_.fd(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  Task<> run() {
    while (true) {
      co_await timerfd_.readable();
      const auto first_pending = queue_.upper_bound(Clock::now());
      for (auto due = queue_.begin(); due != first_pending; ++due) due->second->notify();
      arm(first_pending == queue_.end() ? never : first_pending->first);
    }
  }

  Pollable timerfd_;
  Queue queue_;
  TimePoint armed_for_ = never;
  Task<> runner_;
};

class Alarm {
 public:
  explicit Alarm(TimePoint deadline) : place_(Timers::get().add(deadline, expired)) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() { Timers::get().remove(place_); }

  Event expired;

 private:
  Timers::Queue::iterator place_;
};

}  // namespace

void detail::open_timers() { Timers::get(); }

Task<> sleep_until(TimePoint deadline) {
  if (deadline == TimePoint::max()) co_await forever();
  Alarm alarm(deadline);
  co_await alarm.expired.wait();
}

Task<> sleep_for(Duration duration) { return sleep_until(Clock::now() + duration); }

}  // namespace envd
