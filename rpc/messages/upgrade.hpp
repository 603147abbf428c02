#pragma once

#include "base/fields.hpp"
#include "base/result.hpp"

namespace envd::msg {

// For calls that cannot be carried over to end.
inline constexpr Duration default_upgrade_wait = 30s;
// Of the binary that is sent.
inline constexpr std::size_t largest_agent = 256 << 20;
// For a client. The agent checks the rest.
Result<std::string> read_agent(const std::string& path);

// The answer of POST /upgrade/binary.
struct Upgraded {
  std::string version;
  std::int64_t away_micros = 0;  // for how long new requests waited
  void describe(Fields& f) { f.add(1, "version", version).add(2, "awayMicros", away_micros); }
};

}  // namespace envd::msg
