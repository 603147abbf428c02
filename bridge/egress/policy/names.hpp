// Host names and patterns of them. Each is normalized once, where it comes in; all that compares takes those forms.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "bridge/egress/policy/addresses.hpp"

namespace envd::egress {

// In lower case, and with no final dot. Nothing, unless it is an ASCII host name. What ends in a
// number is not one, since some resolvers and proxies would read it as an address.
std::optional<std::string> normalize_name(std::string_view text);
// The same for a name or an IPv4 address.
std::optional<std::string> normalize_host(std::string_view text);
// Of a Host header. Only digits count as a port, so that nothing else can hide after the colon.
std::string_view without_port(std::string_view authority);
// As normalize_name, less any space around it, for a name, "*", or "*.suffix", which is for any depth below the suffix
// and not for the suffix itself.
std::optional<std::string> normalize_pattern(std::string_view text);

// An address matches only itself.
bool matches(std::string_view pattern, std::string_view host);
// The next pattern that matches all that this one does: a.b.c, *.b.c, *.c, *, and then an empty one.
std::string wider(std::string_view pattern);

// A list of ranges and patterns.
struct Destinations {
  // False if the entry is neither.
  bool add(std::string_view entry);
  bool has_name(std::string_view name) const;

  RangeSet ranges;
  std::set<std::string, std::less<>> patterns;
};

struct HostAndPort {
  // "host:port"
  static std::optional<HostAndPort> parse(std::string_view text);
  std::string to_string() const { return host + ":" + std::to_string(port); }
  bool operator==(const HostAndPort&) const = default;

  std::string host;
  std::uint16_t port = 0;
};

}  // namespace envd::egress
