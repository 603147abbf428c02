#include "bridge/egress/policy/policy.hpp"

#include <algorithm>
#include <set>

namespace envd::egress {
namespace {

bool is_subset(const std::vector<std::string>& part, const std::vector<std::string>& whole) {
  const std::set<std::string_view> known(whole.begin(), whole.end());
  return std::ranges::all_of(part, [&](const std::string& entry) { return known.contains(entry); });
}

}  // namespace

bool Policy::is_within(const Policy& other) const {
  const bool denies_all = denied.has_everything();
  const auto allows = [](const RequestRule& rule) { return rule.action.allow; };
  if (denies_all && allow_out.empty() && !dns_servers && std::ranges::none_of(rules, allows)) return true;
  const bool denies_as_much = denies_all || (!other.denied.has_everything() && is_subset(other.deny_out, deny_out));
  const bool reaches_no_more = other.is_open() || (denies_as_much && is_subset(allow_out, other.allow_out));
  return reaches_no_more && rules == other.rules && proxy == other.proxy && dns_servers == other.dns_servers;
}

}  // namespace envd::egress
