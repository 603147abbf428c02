#pragma once

#include <memory>
#include <vector>

#include "base/event.hpp"
#include "bridge/guest/usage.hpp"
#include "bridge/lifecycle/admission.hpp"
#include "bridge/lifecycle/record.hpp"

namespace envd::bridge {

// A sandbox's record, and its in-memory state that does not survive a restart.
class Sandbox {
 public:
  explicit Sandbox(SandboxRecord record);

  const SandboxRecord& record() const { return record_; }
  const std::string& id() const { return record_.id; }
  const EndpointPtr& endpoint() const { return endpoint_; }
  void update(SandboxRecord record);

  // When it times out if nothing changes; TimePoint::max() is never. Activity extends the idle deadline without
  // notifying `updated`, so a timer reads this again when it fires.
  TimePoint deadline() const;
  // `deadline` as wall-clock time.
  std::optional<Timestamp> end_time() const;

  // Whether there is a step or a save to try again.
  bool needs_recovery() const { return !record_.settled() || !saved; }

  bool saved = true;
  // Matches the record, except during a request that grows the sandbox: then it holds the newly admitted size.
  Admission::Reservation reservation;
  std::vector<Usage> usage;  // oldest first
  Event updated;
  // The sandbox's lock, held from the start of a request to its last step.
  Mutex turn;

 private:
  TimePoint idle_deadline() const;

  SandboxRecord record_;
  EndpointPtr endpoint_;
  TimePoint fixed_deadline_ = TimePoint::max();
};

using SandboxPtr = std::shared_ptr<Sandbox>;

}  // namespace envd::bridge
