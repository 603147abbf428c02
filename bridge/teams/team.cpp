#include "bridge/teams/team.hpp"

#include <algorithm>
#include <array>

namespace envd {
namespace {

constexpr std::array<std::string_view, 3> grant_names = {"register", "mounts", "metrics"};

}  // namespace

Result<Grant> grant_named(std::string_view name) {
  const auto* const found = std::ranges::find(grant_names, name);
  if (found == grant_names.end()) return fail(Code::invalid_argument, "allow takes register, mounts and metrics");
  return static_cast<Grant>(found - grant_names.begin());
}

std::string_view name_of(Grant grant) { return grant_names.at(static_cast<std::size_t>(grant)); }

Result<> Team::check(Grant grant) const {
  if (is_operator() || grants.contains(grant)) return {};
  return fail(Code::permission_denied, "this needs the operator's key, or allow={} for team '{}'", name_of(grant),
              name);
}

}  // namespace envd
