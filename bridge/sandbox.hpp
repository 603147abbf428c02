#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/event.hpp"
#include "bridge/record.hpp"

namespace envd::bridge {

class Guest;

// One sample of the agent's /metrics; sizes are bytes.
struct Usage {
  std::int64_t time = 0;
  std::int64_t cpu_count = 0;
  double cpu_percent = 0;
  std::int64_t memory_used = 0;
  std::int64_t memory_total = 0;
  std::int64_t memory_cache = 0;
  std::int64_t disk_used = 0;
  std::int64_t disk_total = 0;
};

// One entry of the registry: its record, and what matters only while this process lives.
class Sandbox {
 public:
  // Counts a request for as long as it lives. Only one that proved a token keeps an idle sandbox alive.
  class OpenRequest {
   public:
    OpenRequest(Sandbox& sandbox, bool proved);
    OpenRequest(const OpenRequest&) = delete;
    OpenRequest& operator=(const OpenRequest&) = delete;
    ~OpenRequest();

   private:
    Sandbox& sandbox_;
    bool proved_;
  };

  explicit Sandbox(SandboxRecord record) { update(std::move(record)); }

  const SandboxRecord& record() const { return record_; }
  const std::string& id() const { return record_.id; }
  bool visible() const { return record_.state == State::running || record_.state == State::paused; }
  // Also counts as use.
  void update(SandboxRecord record);

  // Null unless it runs.
  const std::shared_ptr<Guest>& guest() const { return guest_; }
  // Cuts every request that is open to the guest before.
  void replace_guest(std::shared_ptr<Guest> guest);

  std::size_t open_requests() const { return open_proved_ + open_unproved_; }
  // A quarter of `limit` is kept for callers with a token, so that strangers cannot lock the owner out.
  bool has_room(bool proved, std::size_t limit) const;

  // When it ends if nothing changes; TimePoint::max() is never. Use only ever moves it later, and notifies nobody.
  TimePoint deadline() const;
  // The same by the wall clock.
  std::optional<Timestamp> end_time() const;

  std::vector<Usage> usage;  // oldest first
  Event updated;
  // Held by whoever changes the sandbox, from deciding to having saved.
  Mutex lifecycle;

 private:
  std::optional<Timestamp> fixed_end() const;
  TimePoint idle_deadline() const;

  SandboxRecord record_;
  std::shared_ptr<Guest> guest_;
  TimePoint fixed_deadline_ = TimePoint::max();
  TimePoint last_used_;
  std::size_t open_proved_ = 0;
  std::size_t open_unproved_ = 0;
};

using SandboxPtr = std::shared_ptr<Sandbox>;

}  // namespace envd::bridge
