#pragma once

#include <coroutine>
#include <list>

#include "base/task.hpp"

namespace envd {

namespace detail {

// A node in a circular list of suspended coroutines. Its destructor unlinks it, which is how a wait is cancelled.
struct Link {
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { unlink(); }

  bool alone() const { return next == this; }
  void unlink();
  void push_back(Link& link);
  void take_all_from(Link& ring);

  Link* previous = this;
  Link* next = this;
  std::coroutine_handle<> coroutine;
};

}  // namespace detail

// A condition variable for coroutines on the loop thread. Notifications are not stored, so wait in a loop:
//
//   while (!ready) co_await changed.wait();
class Event {
 public:
  class [[nodiscard]] Wait : public std::suspend_always {
   public:
    explicit Wait(detail::Link& ring) : ring_(ring) {}
    Wait(Wait&& other) noexcept : ring_(other.ring_) {}  // only before it is awaited
    void await_suspend(std::coroutine_handle<> coroutine) {
      link_.coroutine = coroutine;
      ring_.push_back(link_);
    }

   private:
    detail::Link& ring_;
    detail::Link link_;
  };

  Wait wait() { return Wait(waiters_); }
  // wait() as a Task, for first_of, unless and within.
  Task<> next();
  // Wakes all current waiters. They run in FIFO order, after the caller has suspended.
  void notify();

 private:
  detail::Link waiters_;
};

// A FIFO mutex for coroutines.
class Mutex {
 public:
  // An entry in the wait queue. lock() returns it once it reaches the front.
  class Lock {
   public:
    Lock(Lock&& other) noexcept : queue_(std::exchange(other.queue_, nullptr)), place_(other.place_) {}
    ~Lock();

   private:
    friend class Mutex;
    explicit Lock(std::list<Event>& queue) : queue_(&queue), place_(queue.emplace(queue.end())) {}

    std::list<Event>* queue_;
    std::list<Event>::iterator place_;
  };

  Task<Lock> lock();

 private:
  std::list<Event> queue_;
};

}  // namespace envd
