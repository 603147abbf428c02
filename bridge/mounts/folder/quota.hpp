// A volume's size limit, shared by all the processes that write to it.
//
// They keep one number in a file: no less than what the volume's names hold. Under the file's lock, whoever adds to the
// volume adds to the number before, and whoever deletes subtracts after, so a crash cannot make it too low. When it
// would pass the limit, the volume is counted afresh.
#pragma once

#include <cstdint>
#include <functional>

#include "base/time.hpp"
#include "bridge/mounts/folder/entry.hpp"

namespace envd::mounts {

// What a name costs, and the unit of a file's size. Holes count, since they can be filled with no check.
inline constexpr std::uint64_t quota_unit = 4096;
constexpr std::uint64_t quota_cost(std::uint64_t size) {
  return (size / quota_unit + (size % quota_unit > 0)) * quota_unit;
}

class Quota {
 public:
  // Nothing else changes the volume while it lives.
  class Turn {
   public:
    explicit Turn(const Quota* quota);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    const Quota* quota_;
  };

  Quota(Fd ledger, std::uint64_t limit) : ledger_(std::move(ledger)), limit_(limit) {}

  std::uint64_t limit() const { return limit_; }
  // These need a turn. `freed` is about to be deleted in the same one.
  Result<> charge(const Entry& root, std::uint64_t bytes, std::uint64_t freed = 0);
  void refund(std::uint64_t bytes) const;
  void ask_for_count() const { (void)store(unknown); }
  Result<std::uint64_t> usage(const Entry& root);

  // Gives the cost of deleted files that this process keeps open, which no count can find. They count against it alone.
  std::function<std::uint64_t()> unlisted_cost = [] { return std::uint64_t{0}; };

 private:
  static constexpr std::uint64_t unknown = UINT64_MAX;

  Result<std::uint64_t> load() const;
  Result<> store(std::uint64_t used) const;
  Result<std::uint64_t> recount(const Entry& root);

  Fd ledger_;
  std::uint64_t limit_;
  std::uint64_t counted_ = 0;
  TimePoint count_is_fresh_until_;
};

}  // namespace envd::mounts
