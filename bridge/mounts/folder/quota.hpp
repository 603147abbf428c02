// A volume's size limit, shared by all the processes that write to it.
//
// They keep one number in a file: no less than what the volume holds. Whoever adds to the volume adds to the number
// first, under the file's lock. Nobody subtracts, so a crash cannot make it too low; when it would pass the limit, the
// volume is counted afresh.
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
  // Both need a turn. `freed` is about to be deleted in the same one.
  Result<> charge(const Entry& root, std::uint64_t bytes, std::uint64_t freed = 0);
  Result<std::uint64_t> usage(const Entry& root);

  // Gives the cost of deleted files that this process keeps open, which a count cannot find.
  std::function<std::uint64_t()> unlisted_cost = [] { return std::uint64_t{0}; };

 private:
  Result<std::uint64_t> load() const;
  Result<> store(std::uint64_t used) const;
  Result<std::uint64_t> recount(const Entry& root);

  Fd ledger_;
  std::uint64_t limit_;
  TimePoint count_is_fresh_until_;
};

}  // namespace envd::mounts
