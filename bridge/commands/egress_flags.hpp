#pragma once

#include <string>
#include <vector>

#include "base/flags.hpp"
#include "bridge/egress/context.hpp"

namespace envd::bridge {

// --egress and the flags that go with it.
class EgressFlags {
 public:
  explicit EgressFlags(Flags& flags);
  EgressFlags(const EgressFlags&) = delete;
  EgressFlags& operator=(const EgressFlags&) = delete;

  // Once the flags are parsed.
  Result<egress::Options> options() const;

 private:
  egress::Options options_;
  std::string proxy_;
};

}  // namespace envd::bridge
