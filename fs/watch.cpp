#include "fs/watch.hpp"

#include <sys/inotify.h>

#include <algorithm>

#include "base/blocking.hpp"
#include "base/loop.hpp"
#include "fs/inotify.hpp"
#include "fs/watch_tracker.hpp"

namespace envd::fs {

// Reads the inotify descriptor. It is made for the first watch and then kept: to close one takes milliseconds.
class WatchHub {
 public:
  static Result<WatchHub*> get() {
    static WatchHub* hub = nullptr;
    if (!hub) {
      Fd fd(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
      if (!fd) return os_error(errno, "cannot start inotify");
      hub = new WatchHub(std::move(fd));
    }
    return hub;
  }

  Inotify& inotify() { return inotify_; }

  void catch_up() {
    constexpr int reads_for_a_full_queue = 64;  // bounded, as the queue may fill as fast as it is read
    for (int left = reads_for_a_full_queue; left > 0 && inotify_.deliver();) --left;
  }

 private:
  explicit WatchHub(Fd fd) : pollable_(std::move(fd)), inotify_(pollable_.fd()), reader_(read()) { reader_.start(); }

  Task<> read() {
    while (true) {
      while (inotify_.deliver()) co_await share_loop();
      co_await pollable_.readable();
    }
  }

  Pollable pollable_;
  Inotify inotify_;
  Task<> reader_;
};

Watch::Watch(std::size_t most_events) : most_events_(most_events), inbox_(std::make_shared<Inbox>()) { update_room(); }

Watch::~Watch() = default;

Task<Result<std::unique_ptr<Watch>>> Watch::start(Caller caller, std::string path, WatchOptions options,
                                                  std::size_t most_events) {
  CO_TRY_LET(hub, WatchHub::get());
  auto watch = std::make_unique<Watch>(most_events);
  watch->hub_ = hub;
  watch->tracker_ = std::make_shared<WatchTracker>(hub->inotify(), watch->inbox_, std::move(caller), options);
  auto arm = [tracker = watch->tracker_, path = std::move(path)] { return tracker->arm(path); };
  CO_TRY(co_await blocking(arm));
  watch->runner_ = watch->run();
  watch->runner_.start();
  co_return std::move(watch);
}

void Watch::update_room() { inbox_->room = most_events_ - std::min(most_events_, ready_.size() + translating_); }

Task<> Watch::run() {
  while (!failure_) {
    while (inbox_->events.empty() && !inbox_->failure) co_await inbox_->changed.wait();
    hub_->catch_up();
    translating_ = inbox_->events.size();
    update_room();
    std::optional<Error> failure = inbox_->failure;
    auto translate = [tracker = tracker_, batch = std::exchange(inbox_->events, {}),
                      room = most_events_ - ready_.size()] { return tracker->translate(batch, room); };
    auto events = co_await blocking(translate);
    if (events) std::move(events->begin(), events->end(), std::back_inserter(ready_));
    failure_ = events ? std::move(failure) : events.error();
    translated_ += std::exchange(translating_, 0);
    update_room();
    progressed_.notify();
  }
  tracker_.reset();
}

Task<> Watch::until_ready() {
  while (ready_.empty() && !failure_) co_await progressed_.wait();
}

Task<> Watch::until_current() {
  hub_->catch_up();
  const std::size_t goal = translated_ + translating_ + inbox_->events.size();
  while (!failure_ && (translated_ < goal || inbox_->failure)) co_await progressed_.wait();
}

Result<std::vector<WatchEvent>> Watch::take(std::size_t at_most) {
  if (ready_.empty() && failure_) return *failure_;
  std::vector<WatchEvent> taken = std::exchange(ready_, {});
  if (taken.size() > at_most) {
    std::move(taken.begin() + static_cast<std::ptrdiff_t>(at_most), taken.end(), std::back_inserter(ready_));
    taken.resize(at_most);
  }
  update_room();
  return taken;
}

}  // namespace envd::fs
