#include "fs/watch.hpp"

#include <sys/inotify.h>

#include <algorithm>

#include "base/blocking.hpp"
#include "base/loop.hpp"
#include "base/runtime.hpp"
#include "base/task_group.hpp"
#include "fs/inotify.hpp"
#include "fs/saved_watch.hpp"
#include "fs/watch_tracker.hpp"

namespace envd::fs {

// Reads the inotify descriptor. It is created for the first watch and then kept, since closing one takes milliseconds.
class WatchHub {
 public:
  static inline WatchHub* hub = nullptr;

  static Result<WatchHub*> get(Fd fd = {}) {
    if (!hub) {
      if (!fd) fd = Fd(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
      if (!fd) return os_error(errno, "cannot start inotify");
      hub = new WatchHub(std::move(fd));
    }
    return hub;
  }

  int fd() const { return pollable_.fd(); }
  Inotify& inotify() { return inotify_; }

  void catch_up() {
    constexpr int reads_for_a_full_queue = 64;  // bounded, as the queue may fill as fast as it is read
    for (int left = reads_for_a_full_queue; left > 0 && inotify_.deliver();) --left;
  }

  // The directories of watches that have ended still count against fs.inotify.max_user_watches.
  Task<> until_tidy() {
    while (inotify_.has_unwanted()) co_await tidied_.wait();
  }

  // Fails the largest watches until their events fit the budget. A quarter stays free for batches in pool jobs, which
  // cannot be evicted. A watch within an even share is spared, so one whose client keeps up outlives the others.
  void make_room() {
    const std::size_t most = limit_of(Account::watch_events) / 4 * 3;
    while (!watches.empty() && (charged_to(Account::watch_events) > most || is_overdrawn(Account::watch_events))) {
      Watch* largest = *std::ranges::max_element(watches, {}, &Watch::footprint);
      const std::size_t share = is_overdrawn(Account::general) ? Charge::always_granted : most / watches.size();
      if (largest->footprint() <= share) return;
      largest->drop_events();
    }
  }

  std::vector<Watch*> watches;

 private:
  explicit WatchHub(Fd fd) : pollable_(std::move(fd)), inotify_(pollable_.fd(), [this] { make_room(); }) {
    tasks_.spawn(read());
    tasks_.spawn(tidy());
  }

  Task<> read() {
    co_await next_turn();  // watches that are being adopted subscribe first
    while (true) {
      while (inotify_.deliver()) co_await share_loop();
      co_await pollable_.readable();
    }
  }

  Task<> tidy() {
    while (true) {
      while (inotify_.remove_unsubscribed()) {
        catch_up();
        co_await share_loop();
      }
      tidied_.notify();
      release_memory_soon();
      co_await inotify_.removal_pending.wait();
    }
  }

  Pollable pollable_;
  Inotify inotify_;
  Event tidied_;
  TaskGroup tasks_;
};

Watch::Watch(WatchHub& hub, std::size_t max_events)
    : max_events_(max_events), hub_(hub), inbox_(std::make_shared<Inbox>()) {
  hub_.watches.push_back(this);
  update_room();
}

Watch::~Watch() {
  std::erase(hub_.watches, this);
  drop_events();  // a stuck pool job may keep the inbox subscribed
}

Task<Result<std::unique_ptr<Watch>>> Watch::start(Caller caller, std::string path, WatchOptions options,
                                                  std::size_t max_events) {
  CO_TRY_LET(hub, WatchHub::get());
  co_await hub->until_tidy();
  auto watch = std::make_unique<Watch>(*hub, max_events);
  watch->tracker_ = std::make_shared<WatchTracker>(hub->inotify(), watch->inbox_, std::move(caller), options);
  auto arm = [tracker = watch->tracker_, path = std::move(path)] { return tracker->arm(path); };
  CO_TRY(co_await blocking(arm));
  watch->runner_ = watch->run();
  watch->runner_.start();
  co_return std::move(watch);
}

Result<int> Watch::save_inotify() {
  if (!WatchHub::hub) return -1;
  if (WatchHub::hub->inotify().has_unwanted()) return handover::busy("a watch is ending");
  return handover::keep(WatchHub::hub->fd());
}

Result<> Watch::adopt_inotify(int number) {
  if (number >= 0) TRY(WatchHub::get(handover::take(number)));
  return {};
}

Result<SavedWatch> Watch::save() const {
  if (translating_ > 0 && !failure_) return handover::busy("a watch is at work");
  SavedWatch saved{.raw = {inbox_->queue.events.begin(), inbox_->queue.events.end()}};
  if (inbox_->failure) saved.raw_failure = handover::SavedError::of(*inbox_->failure);
  if (failure_) saved.failure = handover::SavedError::of(*failure_);
  if (!failure_) saved.tracker = tracker_->save();
  for (const auto& [name, change, entry] : ready_.events) {
    saved.ready.push_back({name, change, entry ? std::optional(*entry) : std::nullopt});
  }
  return saved;
}

Result<std::unique_ptr<Watch>> Watch::adopt(const SavedWatch& saved, std::shared_ptr<const Roots> roots,
                                            std::size_t max_events) {
  TRY_LET(hub, WatchHub::get());
  auto watch = std::make_unique<Watch>(*hub, max_events);
  for (const auto& [name, change, entry] : saved.ready) {
    watch->ready_.push({name, change, entry ? std::make_unique<Entry>(*entry) : nullptr});
  }
  watch->update_room();
  if (saved.failure) watch->failure_ = saved.failure->restore();
  if (!saved.tracker) return watch;
  for (const RawEvent& event : saved.raw) watch->inbox_->queue.push(event);
  if (saved.raw_failure) watch->inbox_->failure = saved.raw_failure->restore();
  Caller caller = saved.tracker->caller;
  caller.roots = std::move(roots);
  watch->tracker_ =
      std::make_shared<WatchTracker>(hub->inotify(), watch->inbox_, std::move(caller), saved.tracker->options);
  watch->tracker_->adopt(*saved.tracker);
  watch->runner_ = watch->run();
  watch->runner_.start();
  return watch;
}

void Watch::update_room() { inbox_->room = max_events_ - std::min(max_events_, ready_count() + translating_); }

std::size_t Watch::footprint() const { return inbox_->queue.charge.bytes() + ready_.charge.bytes(); }

void Watch::drop_events() {
  inbox_->queue = {};
  ready_ = {};
  failure_ = inbox_->failure = no_room_for_events();
  inbox_->changed.notify();
  progressed_.notify();
}

Task<> Watch::run() {
  co_await next_turn();  // catch_up reads the events of all watches, so let the others be adopted first
  while (!failure_) {
    while (inbox_->queue.events.empty() && !inbox_->failure) co_await inbox_->changed.wait();
    co_await handover::until_unpaused();
    if (failure_) break;
    hub_.catch_up();
    translating_ = inbox_->queue.events.size();
    update_room();
    std::optional<Error> failure = inbox_->failure;
    auto translate = [tracker = tracker_, batch = std::exchange(inbox_->queue, {}),
                      room = max_events_ - ready_count()]() mutable {
      return tracker->translate(std::move(batch), room);
    };
    auto batch = co_await blocking(translate);
    if (failure_) break;  // its events were dropped meanwhile
    while (batch && !batch->events.empty()) ready_.push(batch->pop());
    failure_ = batch ? std::move(failure) : batch.error();
    translated_ += std::exchange(translating_, 0);
    update_room();
    hub_.make_room();
    progressed_.notify();
  }
  inbox_->queue = {};
  tracker_.reset();
}

Task<> Watch::until_ready() {
  while (ready_.events.empty() && !failure_) co_await progressed_.wait();
}

Task<> Watch::until_current() {
  hub_.catch_up();
  const std::size_t goal = translated_ + translating_ + inbox_->queue.events.size();
  while (!failure_ && (translated_ < goal || inbox_->failure)) co_await progressed_.wait();
}

Result<std::vector<WatchEvent>> Watch::take(std::size_t at_most) {
  if (ready_.events.empty() && failure_) return *failure_;
  std::vector<WatchEvent> taken;
  // Limit the batch, since taken events are no longer charged to the budget, and a deep tree has long names.
  constexpr std::size_t max_bytes = 256 << 10;
  const std::size_t before = ready_.charge.bytes();
  while (taken.size() < at_most && !ready_.events.empty() && before - ready_.charge.bytes() < max_bytes) {
    taken.push_back(ready_.pop());
  }
  update_room();
  return taken;
}

}  // namespace envd::fs
