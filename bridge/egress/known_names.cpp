#include "bridge/egress/known_names.hpp"

namespace envd::egress {
namespace {

// Programs keep an address for longer than its TTL says.
constexpr Duration lifetime = 1h;
constexpr std::size_t max_entries = 1024;
constexpr std::size_t max_names_of_one_address = 16;

}  // namespace

void KnownNames::remember(const std::string& name, const std::vector<Ipv4>& addresses) {
  for (const Ipv4 address : addresses) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.address == address && entry.name == name; });
    entries_.push_front({address, name, Clock::now() + lifetime});
    if (entries_.size() > max_entries) entries_.pop_back();
  }
}

std::vector<std::string> KnownNames::names_of(Ipv4 address) const {
  std::vector<std::string> names;
  for (const TimePoint now = Clock::now(); const Entry& entry : entries_) {
    if (entry.until <= now || names.size() == max_names_of_one_address) break;
    if (entry.address == address) names.push_back(entry.name);
  }
  return names;
}

std::vector<Ipv4> KnownNames::addresses_of(std::string_view name) const {
  std::vector<Ipv4> addresses;
  for (const TimePoint now = Clock::now(); const Entry& entry : entries_) {
    if (entry.until > now && entry.name == name) addresses.push_back(entry.address);
  }
  return addresses;
}

}  // namespace envd::egress
