// /etc/passwd and /etc/group, with a form feed between them.
#include "base/accounts.hpp"

#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "fuzz.hpp"

namespace envd::fuzz {
namespace {

std::string passwd_line(const User& user) {
  return fmt::format("{}:x:{}:{}::{}:{}", user.name, user.uid, user.gid, user.home, user.shell);
}

void check_accounts(std::string_view input) {
  const auto [passwd, group] = cut(input, '\f');
  const Accounts accounts(passwd, group);
  REQUIRE(!accounts.find("") && !accounts.find(static_cast<uid_t>(-1)));
  std::vector<std::string_view> entries = lines(passwd);
  entries.resize(std::min<std::size_t>(entries.size(), 8));
  for (const std::string_view entry : entries) {
    const auto user = accounts.find(trim(cut(entry, ':').first));
    if (!user) continue;
    const std::set<gid_t> groups(user->groups.begin(), user->groups.end());
    REQUIRE(user->groups.at(0) == user->gid && groups.size() == user->groups.size());
    // To setresuid and its like, -1 means "stay root".
    REQUIRE(user->uid != static_cast<uid_t>(-1) && !groups.contains(-1));
    REQUIRE(!user->home.empty() && !user->shell.empty());
    REQUIRE_SAME(accounts.user_name(user->uid), accounts.find(user->uid).value().name);
    REQUIRE(!accounts.group_name(user->gid).empty());
    const auto again = Accounts("#\n" + passwd_line(*user), "").find(user->name);
    REQUIRE_SAME(again ? passwd_line(*again) : "", passwd_line(*user));
  }
}

const Target accounts_target("accounts", check_accounts);

}  // namespace
}  // namespace envd::fuzz
