// A volume's size limit, shared by all the processes that write to it.
//
// A ledger file holds an upper bound on the volume's usage. Under the file's lock, a writer increases it before adding
// data and decreases it after deleting, so a crash cannot leave it too low. When it would exceed the limit, the volume
// is recounted.
#pragma once

#include <cstdint>
#include <functional>

#include "base/time.hpp"
#include "bridge/mounts/folder/entry.hpp"

namespace envd::mounts {

// The cost of a directory entry, and the unit that file sizes round up to. Holes count, since filling them is not
// checked.
inline constexpr std::uint64_t quota_unit = 4096;
constexpr std::uint64_t quota_cost(std::uint64_t size) {
  return (size / quota_unit + (size % quota_unit > 0)) * quota_unit;
}

class Quota {
 public:
  // Holds the ledger's flock: no other process changes the volume until this is destroyed.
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
  // These require a Turn. `freed` is the cost of what the caller is about to delete under the same Turn.
  Result<> charge(const Entry& root, std::uint64_t bytes, std::uint64_t freed = 0);
  void refund(std::uint64_t bytes) const;
  void ask_for_count() const { (void)store(unknown); }
  Result<std::uint64_t> usage(const Entry& root);

  // Returns the cost of deleted files that this process keeps open. A recount cannot find them, so they count only
  // against this process's writes.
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
