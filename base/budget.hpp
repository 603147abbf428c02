// One memory budget for all of a process's queues and tables. The guest's OOM killer cannot kill the agent, so the
// memory that the workload makes it hold needs a limit that scales with the guest's memory. Thread-safe.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/result.hpp"

namespace envd {

// The machine's memory, less what the kernel set aside at boot.
std::size_t machine_memory();

// Until it is set, there is no bound.
void set_memory_budget(std::size_t bytes);

// Memory that the workload can accumulate with no request in progress is limited to a fraction of the budget.
enum class Account { general, watch_events, relays };
std::size_t limit_of(Account account);
std::size_t charged_to(Account account);
// Whether the account, or the budget as a whole, is over its limit.
bool is_overdrawn(Account account);

// The heap memory that a string uses.
inline std::size_t heap_size(const std::string& text) {
  return text.capacity() <= std::string().capacity() ? 0 : text.capacity() + 16;
}
std::size_t footprint_of(const std::map<std::string, std::string>& table);

// The bytes that one queue or table holds. The destructor returns them to the budget.
class Charge {
 public:
  // A charge up to this size is never refused, so that a small call works however full the budget is.
  static constexpr std::size_t always_granted = 16 << 10;

  Charge() = default;
  explicit Charge(Account account) : account_(account) {}
  Charge(Charge&& other) noexcept : account_(other.account_), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge other) noexcept {
    std::swap(account_, other.account_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() { force(0); }

  std::size_t bytes() const { return bytes_; }
  // If there is no room, these change nothing and return `resource_exhausted`, with `what` in the message.
  Result<> resize(std::size_t bytes, std::string_view what);
  Result<> add(std::size_t bytes, std::string_view what) { return resize(bytes_ + bytes, what); }
  // Sets the charge without checking the limit: for bytes already allocated, whose owner does its own eviction.
  void force(std::size_t bytes);

 private:
  Account account_ = Account::general;
  std::size_t bytes_ = 0;
};

}  // namespace envd
