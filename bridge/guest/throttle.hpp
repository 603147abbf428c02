#pragma once

#include <cstddef>
#include <list>
#include <utility>

#include "base/event.hpp"
#include "base/time.hpp"

namespace envd::bridge {

// A FIFO semaphore with `width` slots. A holder stops counting after `lease`, so that holders that hang cannot block
// the rest.
class Throttle {
 public:
  // It must not outlive the throttle.
  class Slot {
   public:
    Slot(Slot&& other) noexcept : throttle_(std::exchange(other.throttle_, nullptr)), place_(other.place_) {}
    ~Slot();

   private:
    friend class Throttle;
    explicit Slot(Throttle& throttle);

    Throttle* throttle_;
    std::list<TimePoint>::iterator place_;
  };

  Throttle(std::size_t width, Duration lease) : width_(width), lease_(lease) {}

  Task<Slot> enter();
  bool is_full() const { return next_opening() > Clock::now(); }

 private:
  TimePoint next_opening() const;

  std::size_t width_;
  Duration lease_;
  std::list<TimePoint> lease_ends_;  // newest first
  Mutex queue_;
  Event left_;
};

}  // namespace envd::bridge
