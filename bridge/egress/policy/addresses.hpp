// IPv4 addresses and ranges. Egress carries no IPv6.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace envd::egress {

// As a number: 10.0.0.1 is 0x0A000001.
using Ipv4 = std::uint32_t;

std::optional<Ipv4> parse_ipv4(std::string_view text);
std::string ipv4_text(Ipv4 address);

struct Range {
  // "10.0.0.0/8" or "10.0.0.1". Bits past the prefix are ignored.
  static std::optional<Range> parse(std::string_view text);
  bool contains(Ipv4 address) const { return first <= address && address <= last; }

  Ipv4 first = 0;
  Ipv4 last = 0;
};

// Adjacent and overlapping ranges are merged, so a look-up costs the same however they were written.
class RangeSet {
 public:
  void add(Range range);
  bool contains(Range range) const;
  bool contains(Ipv4 address) const { return contains({address, address}); }
  bool empty() const { return last_by_first_.empty(); }
  bool has_everything() const { return contains({0, ~Ipv4()}); }

 private:
  std::map<Ipv4, Ipv4> last_by_first_;
};

// "private", "loopback" and so on; empty for a public address. The documentation ranges count as public.
std::string_view special_use(Ipv4 address);
bool is_private(Range range);

// The fake address that a guest gets for a name that the host does not resolve. It is in 198.18.0.0/15, and is never
// dialled.
Ipv4 fake_address_for(std::string_view name);
bool is_fake_address(Ipv4 address);

}  // namespace envd::egress
