#include <atomic>
#include <latch>
#include <stdexcept>

#include <catch2/catch.hpp>

#include "base/blocking.hpp"
#include "base/loop.hpp"
#include "base/task_group.hpp"

using namespace envd;

namespace {

struct Counted {
  explicit Counted(int& counter) : alive(++counter) {}
  Counted(const Counted&) = delete;
  ~Counted() { --alive; }
  int& alive;
};

Task<int> at_once(int value) { co_return value; }

Task<int> after(Duration delay, int value) {
  co_await sleep_for(delay);
  co_return value;
}

Task<int> wait_counted(Event& event, int& alive) {
  const Counted counted(alive);
  co_await event.wait();
  co_return 1;
}

Task<> notify_and_end(Event& event) {
  event.notify();
  co_return;
}

Task<> take_turn(Mutex& mutex, std::string& order, char name) {
  const auto lock = co_await mutex.lock();
  order += name;
  co_await sleep_for(1ms);
  order += name;
}

Task<> block_until(std::shared_ptr<std::latch> released) {
  auto job = [released] { released->wait(); };
  co_await blocking(job);
}

}  // namespace

TEST_CASE("a loop of tasks that never wait uses no stack") {
  const auto sum = []() -> Task<int> {
    int total = 0;
    for (int i = 0; i < 300'000; ++i) total += co_await at_once(1);
    co_return total;
  };
  CHECK(run_loop(sum()) == 300'000);
}

TEST_CASE("the loser of a race is unwound before the winner goes on") {
  Event never;
  int alive = 0;
  CHECK(run_loop(first_of(wait_counted(never, alive), after(1ms, 2))) == 2);
  CHECK_FALSE(run_loop(within(1ms, wait_counted(never, alive))));
  CHECK(alive == 0);
  CHECK(run_loop(within(1h, after(1ms, 3))) == 3);
}

TEST_CASE("a task that is cancelled after being woken never runs") {
  Event event;
  int alive = 0;
  CHECK_FALSE(run_loop(unless(notify_and_end(event), wait_counted(event, alive))));
  run_loop(sleep_for(1ms));
  CHECK(alive == 0);
}

TEST_CASE("a mutex gives turns in order, and a group outlives its tasks") {
  Mutex mutex;
  std::string order;
  TaskGroup group;
  for (const char name : {'a', 'b', 'c'}) group.spawn(take_turn(mutex, order, name));
  run_loop(group.until_empty());
  CHECK(order == "aabbcc");
}

TEST_CASE("a newcomer does not take a mutex from those who wait, even if one of them leaves") {
  Mutex mutex;
  std::string order;
  std::optional<Mutex::Lock> held = run_loop(mutex.lock());
  TaskGroup leaving;
  TaskGroup group;
  leaving.spawn(take_turn(mutex, order, 'x'));
  group.spawn(take_turn(mutex, order, 'a'));
  held.reset();
  group.spawn(take_turn(mutex, order, 'b'));
  leaving.cancel();
  run_loop(group.until_empty());
  CHECK(order == "aabb");
}

TEST_CASE("jobs that hang do not starve the others") {
  const auto released = std::make_shared<std::latch>(1);
  TaskGroup hung;
  for (int i = 0; i < 20; ++i) hung.spawn(block_until(released));
  auto job = [] { return 7; };
  CHECK(run_loop(within(30s, blocking(job))) == 7);
  released->count_down();
  run_loop(hung.until_empty());
}

TEST_CASE("a job whose caller leaves before it begins is dropped") {
  const auto released = std::make_shared<std::latch>(1);
  TaskGroup hung;
  for (int i = 0; i < 50; ++i) hung.spawn(block_until(released));  // threads are added only while the loop runs
  const auto ran = std::make_shared<std::atomic<bool>>(false);
  {
    auto job = [ran] { *ran = true; };
    Task<> caller = blocking(job);
    caller.start();
  }
  CHECK(ran.use_count() == 1);
  released->count_down();
  run_loop(hung.until_empty());
  CHECK_FALSE(*ran);
}

TEST_CASE("a job's exception reaches its caller") {
  auto job = []() -> int { throw std::runtime_error("oops"); };
  CHECK_THROWS_WITH(run_loop(blocking(job)), "oops");
}
