// Host names and host patterns. Each is normalized once, on input, and all comparisons take normalized forms.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "bridge/egress/policy/addresses.hpp"

namespace envd::egress {

// Converts to lower case and drops a final dot. Returns nullopt unless the text is an ASCII host name. A name whose
// last label is a number is rejected, since some resolvers and proxies would read it as an address.
std::optional<std::string> normalize_name(std::string_view text);
// Like normalize_name, but also accepts an IPv4 address.
std::optional<std::string> normalize_host(std::string_view text);
// Strips the port from a Host header. Only digits count as a port, so that nothing else can hide after the colon.
std::string_view without_port(std::string_view authority);
// Like normalize_name, but trims spaces and also accepts "*" and "*.suffix". The latter matches subdomains at any
// depth, and not the suffix itself.
std::optional<std::string> normalize_pattern(std::string_view text);

// An address matches only itself.
bool matches(std::string_view pattern, std::string_view host);
// Returns the next more general pattern: a.b.c, *.b.c, *.c, *, and then an empty string.
std::string wider(std::string_view pattern);

// A list of ranges and patterns.
struct Destinations {
  // Returns false if the entry is neither a range nor a pattern.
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
