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
  if (!queue_) return;
  queue_->erase(place_);
  if (!queue_->empty()) queue_->front().notify();
}

Task<Mutex::Lock> Mutex::lock() {
  Lock turn(queue_);
  while (turn.place_ != queue_.begin()) co_await turn.place_->wait();
  co_return std::move(turn);
}

}  // namespace envd
