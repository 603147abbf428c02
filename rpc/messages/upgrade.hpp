#pragma once

#include "base/fields.hpp"
#include "base/result.hpp"

namespace envd::msg {

// How long an upgrade waits for the end of requests that cannot be saved.
inline constexpr Duration default_upgrade_wait = 30s;
// The size limit of an uploaded agent binary.
inline constexpr std::size_t largest_agent = 256 << 20;
// Reads an agent binary for a client to upload. Checks only its size and ELF magic; the agent checks the rest.
Result<std::string> read_agent(const std::string& path);

// The response of POST /upgrade/binary.
struct Upgraded {
  std::string version;
  std::int64_t away_micros = 0;  // for how long new requests waited
  void describe(Fields& f) { f.add(1, "version", version).add(2, "awayMicros", away_micros); }
};

}  // namespace envd::msg
