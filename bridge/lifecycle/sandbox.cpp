#include "bridge/lifecycle/sandbox.hpp"

#include <algorithm>

#include "bridge/lifecycle/state_machine.hpp"

namespace envd::bridge {

Sandbox::Sandbox(SandboxRecord record) : endpoint_(std::make_shared<Endpoint>(record.id)) { update(std::move(record)); }

void Sandbox::update(SandboxRecord record) {
  record_ = std::move(record);
  endpoint_->team = record_.team;
  endpoint_->set_access(record_.access);
  const std::optional<Timestamp> end = fixed_end(record_);
  fixed_deadline_ =
      end ? Clock::now() + from_millis(end->unix_millis() - Timestamp::now().unix_millis()) : TimePoint::max();
  updated.notify();
}

TimePoint Sandbox::idle_deadline() const {
  if (record_.state != State::running || record_.policy.idle_timeout == 0) return TimePoint::max();
  return endpoint_->last_used() + from_millis(record_.policy.idle_timeout * 1000);
}

TimePoint Sandbox::deadline() const { return std::min(fixed_deadline_, idle_deadline()); }

std::optional<Timestamp> Sandbox::end_time() const {
  const TimePoint idle = idle_deadline();
  if (idle >= fixed_deadline_) return fixed_end(record_);
  const std::int64_t millis = Timestamp::now().unix_millis() + to_millis(idle - Clock::now());
  return Timestamp{millis / 1000, static_cast<std::int32_t>(millis % 1000) * 1'000'000};
}

}  // namespace envd::bridge
