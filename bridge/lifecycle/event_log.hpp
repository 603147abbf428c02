// A log of sandbox lifecycle events, in E2B's format. It outlives the sandboxes, and survives a restart.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "base/event.hpp"
#include "bridge/lifecycle/state_machine.hpp"
#include "bridge/lifecycle/store.hpp"

namespace envd::bridge {

struct LoggedEvent {
  Timestamp time;
  EventType type;
  std::string sandbox_id;
  std::string json;
  std::string team{operator_team};
};

// Holds the newest `limit` bytes of the last seven days.
class EventLog {
 public:
  EventLog(Store& store, std::size_t limit) : store_(store), limit_(limit) {}

  void recover();
  // An event that cannot be stored is still served until a restart. With `unless_present`, an end that is in the log
  // already is not added again.
  Task<> add(const SandboxRecord& record, const LifecycleEvent& event, bool unless_present);
  // Oldest first.
  const std::deque<LoggedEvent>& entries();

 private:
  void keep(LoggedEvent event);
  void drop_old();

  Store& store_;
  std::size_t limit_;
  std::deque<LoggedEvent> entries_;
  std::size_t bytes_ = 0;
  Mutex writing_;
};

}  // namespace envd::bridge
