#include "bridge/sandbox.hpp"

#include <algorithm>

#include "bridge/guest.hpp"

namespace envd::bridge {
namespace {

std::int64_t millis_of(Timestamp time) { return time.seconds * 1000 + time.nanos / 1'000'000; }

}  // namespace

Sandbox::OpenRequest::OpenRequest(Sandbox& sandbox, bool proved) : sandbox_(sandbox), proved_(proved) {
  ++(proved_ ? sandbox_.open_proved_ : sandbox_.open_unproved_);
}

Sandbox::OpenRequest::~OpenRequest() {
  --(proved_ ? sandbox_.open_proved_ : sandbox_.open_unproved_);
  if (proved_) sandbox_.last_used_ = Clock::now();
}

void Sandbox::update(SandboxRecord record) {
  record_ = std::move(record);
  last_used_ = Clock::now();
  const std::optional<Timestamp> end = fixed_end();
  fixed_deadline_ = end ? last_used_ + from_millis(millis_of(*end) - millis_of(Timestamp::now())) : TimePoint::max();
  updated.notify();
}

void Sandbox::replace_guest(std::shared_ptr<Guest> guest) {
  if (guest_) guest_->retire();
  guest_ = std::move(guest);
}

bool Sandbox::has_room(bool proved, std::size_t limit) const {
  return open_requests() < limit && (proved || open_unproved_ < limit - limit / 4);
}

std::optional<Timestamp> Sandbox::fixed_end() const {
  if (record_.state == State::running) return record_.end_at;
  const std::int64_t retention = record_.policy.paused_retention;
  if (record_.state != State::paused || !record_.paused_at || retention == 0) return std::nullopt;
  return Timestamp{record_.paused_at->seconds + retention, record_.paused_at->nanos};
}

TimePoint Sandbox::idle_deadline() const {
  if (record_.state != State::running || record_.policy.idle_timeout == 0) return TimePoint::max();
  return (open_proved_ > 0 ? Clock::now() : last_used_) + from_millis(record_.policy.idle_timeout * 1000);
}

TimePoint Sandbox::deadline() const { return std::min(fixed_deadline_, idle_deadline()); }

std::optional<Timestamp> Sandbox::end_time() const {
  const TimePoint idle = idle_deadline();
  if (idle >= fixed_deadline_) return fixed_end();
  const std::int64_t millis = millis_of(Timestamp::now()) + to_millis(idle - Clock::now());
  return Timestamp{millis / 1000, static_cast<std::int32_t>(millis % 1000) * 1'000'000};
}

}  // namespace envd::bridge
