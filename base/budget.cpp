#include "base/budget.hpp"

#include <sys/sysinfo.h>

#include <array>
#include <atomic>
#include <limits>

namespace envd {
namespace {

std::atomic<std::size_t> budget = std::numeric_limits<std::size_t>::max();
// Indexed by account. The general account includes the others.
std::array<std::atomic<std::size_t>, 3> charged;
constexpr std::array<std::size_t, 3> divisors{1, 5, 8};

constexpr std::size_t index_of(Account account) { return static_cast<std::size_t>(account); }

}  // namespace

std::size_t machine_memory() {
  struct sysinfo machine{};
  ::sysinfo(&machine);
  return std::size_t{machine.totalram} * machine.mem_unit;
}

void set_memory_budget(std::size_t bytes) { budget = bytes; }

std::size_t limit_of(Account account) { return budget / divisors[index_of(account)]; }
std::size_t charged_to(Account account) { return charged[index_of(account)]; }

bool is_overdrawn(Account account) {
  return charged_to(Account::general) > budget || charged_to(account) > limit_of(account);
}

std::size_t footprint_of(const std::map<std::string, std::string>& table) {
  constexpr std::size_t node_size = 112;
  std::size_t bytes = 0;
  for (const auto& [key, value] : table) bytes += node_size + heap_size(key) + heap_size(value);
  return bytes;
}

Result<> Charge::resize(std::size_t bytes, std::string_view what) {
  const std::size_t before = bytes_;
  force(bytes);
  if (!is_overdrawn(account_) || bytes <= before || bytes <= always_granted) return {};
  force(before);
  return fail(Code::resource_exhausted, "the agent's memory budget of {} KiB (--max-held-memory) has no room for {}",
              budget >> 10, what);
}

void Charge::force(std::size_t bytes) {
  const std::size_t change = bytes - std::exchange(bytes_, bytes);  // wraps around when it shrinks
  charged[index_of(Account::general)] += change;
  if (account_ != Account::general) charged[index_of(account_)] += change;
}

}  // namespace envd
