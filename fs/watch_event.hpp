#pragma once

#include <deque>
#include <memory>
#include <string>

#include "base/budget.hpp"
#include "fs/entry.hpp"

namespace envd::fs {

struct WatchOptions {
  bool recursive = false;
  bool include_entry = false;
  bool allow_remote = false;
};

enum class Change { create, write, remove, rename, chmod };

struct WatchEvent {
  std::string name;  // relative to the watched directory, which itself is "."
  Change change;
  std::unique_ptr<Entry> entry;

  std::size_t footprint() const { return sizeof(WatchEvent) + heap_size(name) + (entry ? entry->footprint() : 0); }
};

// Events in order, and the memory that they take.
template <class Event>
struct EventQueue {
  std::deque<Event> events;
  Charge charge{Account::watch_events};

  void push(Event event) {
    charge.force(charge.bytes() + event.footprint());
    events.push_back(std::move(event));
  }
  Event pop() {
    Event first = std::move(events.front());
    events.pop_front();
    charge.force(charge.bytes() - first.footprint());
    return first;
  }
};

}  // namespace envd::fs
