#include "bridge/egress/policy/addresses.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <functional>

#include <fmt/core.h>

#include "base/text.hpp"

namespace envd::egress {
namespace {

constexpr Range block(Ipv4 address, unsigned prefix) {
  const Ipv4 host_bits = prefix == 32 ? 0 : ~Ipv4() >> prefix;
  return {address & ~host_bits, address | host_bits};
}

constexpr Range stand_ins = block(0xC6120000, 15);

struct SpecialRange {
  Range range;
  std::string_view use;
};

constexpr auto special_ranges = std::to_array<SpecialRange>({
    {block(0x00000000, 8), "reserved"},     // 0/8, which Linux routes to this host
    {block(0x0A000000, 8), "private"},      // 10/8
    {block(0x64400000, 10), "private"},     // 100.64/10
    {block(0x7F000000, 8), "loopback"},     // 127/8
    {block(0xA83F8110, 32), "reserved"},    // 168.63.129.16, Azure's endpoint for its own machines
    {block(0xA9FE0000, 16), "link-local"},  // 169.254/16
    {block(0xAC100000, 12), "private"},     // 172.16/12
    {block(0xC0000000, 24), "reserved"},    // 192.0.0/24
    {block(0xC0A80000, 16), "private"},     // 192.168/16
    {stand_ins, "reserved"},                // 198.18/15
    {block(0xE0000000, 4), "multicast"},    // 224/4
    {block(0xF0000000, 4), "reserved"},     // 240/4, with broadcast
});

}  // namespace

std::optional<Ipv4> parse_ipv4(std::string_view text) {
  in_addr address{};
  const bool has_nul = text.find('\0') != std::string_view::npos;
  if (has_nul || ::inet_pton(AF_INET, std::string(text).c_str(), &address) != 1) return std::nullopt;
  return ntohl(address.s_addr);
}

std::string ipv4_text(Ipv4 address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 255, address >> 8 & 255, address & 255);
}

std::optional<Range> Range::parse(std::string_view text) {
  const auto [host, length] = cut(trim(text), '/');
  const std::optional<Ipv4> address = parse_ipv4(host);
  const std::optional<unsigned> prefix = envd::contains(text, "/") ? parse_integer<unsigned>(length) : 32U;
  if (!address || !prefix || *prefix > 32) return std::nullopt;
  return block(*address, *prefix);
}

void RangeSet::add(Range range) {
  auto next = last_by_first_.upper_bound(range.first);
  if (next != last_by_first_.begin() && std::prev(next)->second + std::uint64_t{1} >= range.first) --next;
  while (next != last_by_first_.end() && next->first <= range.last + std::uint64_t{1}) {
    range = {std::min(range.first, next->first), std::max(range.last, next->second)};
    next = last_by_first_.erase(next);
  }
  last_by_first_.emplace(range.first, range.last);
}

bool RangeSet::contains(Range range) const {
  const auto next = last_by_first_.upper_bound(range.first);
  return next != last_by_first_.begin() && std::prev(next)->second >= range.last;
}

std::string_view special_use(Ipv4 address) {
  for (const auto& [range, use] : special_ranges) {
    if (range.contains(address)) return use;
  }
  return {};
}

bool is_private(Range range) {
  return std::ranges::any_of(special_ranges, [&](const SpecialRange& special) {
    return special.use == "private" && special.range.contains(range.first) && special.range.contains(range.last);
  });
}

Ipv4 fake_address_for(std::string_view name) {
  return stand_ins.first + 1 + std::hash<std::string_view>()(name) % (stand_ins.last - stand_ins.first - 1);
}

bool is_fake_address(Ipv4 address) { return stand_ins.contains(address); }

}  // namespace envd::egress
