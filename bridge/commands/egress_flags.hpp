#pragma once

#include <string>
#include <vector>

#include "base/flags.hpp"
#include "bridge/egress/context.hpp"

namespace envd::bridge {

inline constexpr const char* egress_proxy_variable = "ENVD_BRIDGE_EGRESS_PROXY";

// --egress and the flags that go with it.
class EgressFlags {
 public:
  explicit EgressFlags(Flags& flags);
  EgressFlags(const EgressFlags&) = delete;
  EgressFlags& operator=(const EgressFlags&) = delete;

  // Call after the flags are parsed.
  Result<egress::Options> options() const;
  // Flags that give another bridge the same rules, with any files read. The proxy's URL may hold a password, so it is
  // left to `egress_proxy_variable`.
  std::vector<std::string> spelled_out() const;
  const std::string& proxy() const { return proxy_; }

 private:
  egress::Options options_;
  std::string proxy_;
  std::vector<std::string> lists_;
};

}  // namespace envd::bridge
