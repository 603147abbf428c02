#include "bridge/lifecycle/listing.hpp"

namespace envd::bridge {

void Listing::add(const SandboxPtr& sandbox) {
  const SandboxRecord& record = sandbox->record();
  const Place place{record.started_at, record.id};
  by_start_[place] = sandbox;
  if (!record.idempotency.key.empty()) by_key_[{record.team, record.idempotency.key, place}] = sandbox;
}

void Listing::remove(const Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  const Place place{record.started_at, record.id};
  by_start_.erase(place);
  by_key_.erase({record.team, record.idempotency.key, place});
}

std::vector<SandboxPtr> Listing::made_with(const std::string& team, const std::string& key) const {
  std::vector<SandboxPtr> found;
  for (auto entry = by_key_.lower_bound({team, key, {}}); entry != by_key_.end(); ++entry) {
    if (std::get<0>(entry->first) != team || std::get<1>(entry->first) != key) break;
    found.push_back(entry->second);
  }
  return found;
}

}  // namespace envd::bridge
