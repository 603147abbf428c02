#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace envd::process {

// A profile in the terms of the OCI runtime specification.
struct SeccompProfile {
  struct Action {
    std::string name;  // such as "SCMP_ACT_ERRNO"
    int errno_value = EPERM;
  };
  struct Condition {
    unsigned argument = 0;
    std::string comparison;  // such as "SCMP_CMP_EQ"
    std::uint64_t value = 0;
    std::uint64_t value_two = 0;
  };
  struct Rule {
    std::vector<std::string> calls;  // calls that this machine lacks are skipped
    Action action;
    std::vector<Condition> conditions;  // ANDed; but ORed if two test the same argument
  };

  Action otherwise;
  std::vector<Rule> rules;
  std::vector<std::string> flags;  // such as "SECCOMP_FILTER_FLAG_LOG"
  // Such as "SCMP_ARCH_X86". The native one is implied, and a call from an unlisted one kills. Unset means all.
  std::optional<std::vector<std::string>> architectures;
};

struct Filter {
  std::vector<sock_filter> program;
  unsigned flags = 0;  // for seccomp(2)
  bool allows_exec = true;
};
using Filters = std::vector<std::shared_ptr<const Filter>>;

// The profiles by name: `no-network`, `restricted` and any that are added. Each is compiled once.
class SeccompProfiles {
 public:
  // Whether the kernel supports seccomp filters. Loads none.
  static bool supported();

  Result<> add(const std::string& name, const SeccompProfile& profile);
  // A profile that every command gets, beneath the one that it asks for.
  Result<> set_base_profile(const std::string& name);
  // The filters to load for a command that requests this profile. An empty name requests none.
  Result<Filters> filters_for(const std::string& name);
  std::vector<std::string> names() const;

 private:
  Result<std::shared_ptr<const Filter>> find(const std::string& name);

  // A built-in one is null until it is first used.
  std::map<std::string, std::shared_ptr<const Filter>> compiled_{{"no-network", nullptr}, {"restricted", nullptr}};
  std::string floor_;
};

}  // namespace envd::process
