// Remembers which names one sandbox resolved to which addresses, so that rules on names also apply to connections with
// no SNI or Host header.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "bridge/egress/policy/addresses.hpp"

namespace envd::egress {

class KnownNames {
 public:
  void remember(const std::string& name, const std::vector<Ipv4>& addresses);
  // Both newest first.
  std::vector<std::string> names_of(Ipv4 address) const;
  std::vector<Ipv4> addresses_of(std::string_view name) const;

 private:
  struct Entry {
    Ipv4 address;
    std::string name;
    TimePoint until;
  };

  std::deque<Entry> entries_;  // newest first
};

}  // namespace envd::egress
