#include "base/loop.hpp"

#include <sys/ioctl.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>

namespace envd {
namespace {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using Descriptor = asio::posix::basic_stream_descriptor<Executor>;

// How long one coroutine may keep the thread: short beside a keystroke's round trip.
constexpr Duration time_slice = 50us;

struct Loop {
  // Other threads only post, so the reactor needs no locks of its own.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  detail::Link ready;
  bool turn_is_due = false;
  TimePoint slice_began;

  void request_turn() {
    if (std::exchange(turn_is_due, true)) return;
    asio::post(context, [this] { take_turn(); });
  }

  // Resumes the coroutines that are ready now. Those that they wake run after Asio has polled the descriptors again.
  void take_turn() {
    turn_is_due = false;
    detail::Link batch;
    batch.take_all_from(ready);
    while (!batch.alone()) {
      detail::Link& first = *batch.next;
      first.unlink();
      slice_began = Clock::now();
      first.coroutine.resume();
    }
  }

  // For Asio's handlers, which are at the top of the loop already and so need not post.
  void notify_now(Event& event) {
    const bool was_due = std::exchange(turn_is_due, true);
    event.notify();
    if (!was_due) take_turn();
  }
};

// Never destroyed: pool threads may post while the program exits.
Loop& loop() {
  static auto* const instance = new Loop;
  return *instance;
}

Task<> run_then_stop(Task<> task) {
  struct Stop {
    ~Stop() { loop().context.stop(); }
  } const stop;
  co_await task;
}

}  // namespace

void detail::make_ready(Link& ring) {
  loop().ready.take_all_from(ring);
  loop().request_turn();
}

void detail::run_until_done(Task<> task) {
  const auto keep_running = asio::make_work_guard(loop().context);
  loop().context.restart();
  open_timers();
  Task<> main = run_then_stop(std::move(task));
  main.start();
  loop().context.run();
  main.await_resume();
}

void post_to_loop(std::function<void()> function) { asio::post(loop().context, std::move(function)); }

Event::Wait next_turn() {
  loop().request_turn();
  return Event::Wait(loop().ready);
}

Task<> share_loop() {
  if (Clock::now() - loop().slice_began >= time_slice) co_await next_turn();
}

struct Pollable::Registration : std::enable_shared_from_this<Registration> {
  struct Direction {
    Event ready;
    bool armed = false;
  };

  explicit Registration(int fd) : descriptor(loop().context.get_executor(), fd) {}

  // A cancelled wait leaves Asio's async_wait pending, and the next wait reuses it.
  Event::Wait wait(Direction& direction, Descriptor::wait_type type) {
    if (!std::exchange(direction.armed, true)) {
      descriptor.async_wait(type, [self = shared_from_this(), &direction](boost::system::error_code) {
        direction.armed = false;
        loop().notify_now(direction.ready);
      });
    }
    return direction.ready.wait();
  }

  Descriptor descriptor;
  Direction in;
  Direction out;
};

Pollable::Pollable(Fd fd) { exchange(std::move(fd)); }

Pollable::~Pollable() { exchange(Fd()); }

Fd Pollable::exchange(Fd fd) {
  if (registration_) std::exchange(registration_, nullptr)->descriptor.release();
  if (int on = 1; fd) ::ioctl(fd.get(), FIONBIO, &on);
  return std::exchange(fd_, std::move(fd));
}

Pollable::Registration& Pollable::registration() {
  if (!registration_) registration_ = std::make_shared<Registration>(fd_.get());
  return *registration_;
}

Event::Wait Pollable::readable() { return registration().wait(registration().in, Descriptor::wait_read); }
Event::Wait Pollable::writable() { return registration().wait(registration().out, Descriptor::wait_write); }

}  // namespace envd
