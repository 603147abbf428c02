#include "fs/listing.hpp"

#include "fs/path.hpp"
#include "fs/resolve.hpp"

namespace envd::fs {
namespace {

bool may_be_left_out(const Error& error) { return has_vanished(error) || error.code == Code::permission_denied; }

Result<> descend(TreeWalk& walk, std::size_t depth) {
  if (walk.depth() >= depth || !walk.is_directory()) return {};
  auto entered = walk.enter();
  return entered || may_be_left_out(entered.error()) ? Result<>() : entered;
}

}  // namespace

Listing::Listing(Caller caller, TreeWalk walk, std::string real_path, std::size_t depth)
    : caller_(std::move(caller)), walk_(std::move(walk)), real_path_(std::move(real_path)), depth_(depth) {}

Result<Listing> Listing::open(const Caller& caller, std::string_view path, std::size_t depth, std::size_t max_entries) {
  TRY_LET(full, caller.expand(path));
  TRY_LET(place, resolve(caller, full));
  TRY_LET(top, open_directory(place));
  TRY_LET(walk, TreeWalk::open(std::move(top), full));
  for (std::size_t count = 1; walk.next(); ++count) {
    if (count > max_entries) {
      return fail(Code::resource_exhausted,
                  "'{}' has more than {} entries, the limit of one listing (--max-listing-entries)", full, max_entries);
    }
    TRY(descend(walk, depth));
  }
  walk.rewind();
  return Listing(caller, std::move(walk), std::move(place.real_path), depth);
}

Result<std::optional<Entry>> Listing::next() {
  while (walk_.next()) {
    auto entry = describe(caller_, *accounts_, walk_.place(), join_path(real_path_, walk_.relative_path()));
    if (!entry && entry.error().code == Code::resource_exhausted) return std::move(entry.error());
    // Skip an entry that cannot be examined, such as a dead mount, instead of failing the listing.
    if (!entry) continue;
    TRY(descend(walk_, depth_));
    return std::optional(std::move(*entry));
  }
  return std::optional<Entry>();
}

}  // namespace envd::fs
