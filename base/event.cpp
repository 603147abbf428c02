#include "base/event.hpp"

#include "base/loop.hpp"

namespace envd {

void detail::Link::unlink() {
  previous->next = next;
  next->previous = previous;
  previous = next = this;
}

void detail::Link::push_back(Link& link) {
  link.previous = previous;
  link.next = this;
  previous->next = &link;
  previous = &link;
}

void detail::Link::take_all_from(Link& ring) {
  while (!ring.alone()) {
    Link& first = *ring.next;
    first.unlink();
    push_back(first);
  }
}

Task<> Event::next() { co_await wait(); }

void Event::notify() {
  if (!waiters_.alone()) detail::make_ready(waiters_);
}

Mutex::Lock::~Lock() {
  if (!mutex_) return;
  mutex_->locked_ = false;
  mutex_->released_.notify();
}

Task<Mutex::Lock> Mutex::lock() {
  while (locked_) co_await released_.wait();
  co_return Lock(*this);
}

}  // namespace envd
