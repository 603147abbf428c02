// Teams: a client's identity, resource limits and permissions. docs/operating.md describes them for operators.
#pragma once

#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <string_view>

#include "base/fields.hpp"
#include "base/result.hpp"

namespace envd {

// The owner of what is made with a key that has no team. It is the nil UUID, since E2B's clients parse a team's id.
inline constexpr std::string_view operator_team = "00000000-0000-0000-0000-000000000000";

// The operator sees every team's objects by id. A look-up by name never searches the other teams.
inline bool may_see(std::string_view viewer, std::string_view owner) {
  return viewer == operator_team || viewer == owner;
}

inline constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();

struct Resources {
  Resources operator+(const Resources& other) const {
    return {sandboxes + other.sandboxes, memory_mb + other.memory_mb, disk_mb + other.disk_mb};
  }
  Resources operator-(const Resources& other) const {
    return {sandboxes - other.sandboxes, memory_mb - other.memory_mb, disk_mb - other.disk_mb};
  }
  bool operator==(const Resources&) const = default;

  std::int64_t sandboxes = 0;
  std::int64_t memory_mb = 0;
  std::int64_t disk_mb = 0;

  void describe(Fields& f) { f.add(1, "sandboxes", sandboxes).add(2, "memoryMB", memory_mb).add(3, "diskMB", disk_mb); }
};

inline constexpr Resources no_limits{unlimited, unlimited, unlimited};

// What only the operator may do, unless the key file says otherwise.
enum class Grant { registration, mounts, metrics };

struct Team {
  bool is_operator() const { return name == operator_team; }
  // Fails as `permission_denied` without the grant, and names the key file setting that would give it.
  Result<> check(Grant grant) const;

  std::string name{operator_team};
  Resources limits = no_limits;
  std::set<Grant> grants;
};

// These convert to and from a grant's name in the key file.
Result<Grant> grant_named(std::string_view name);
std::string_view name_of(Grant grant);

}  // namespace envd
