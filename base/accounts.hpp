// Users and groups, from /etc/passwd and /etc/group themselves: a static binary has no NSS.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace envd {

struct User {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;  // all of them, the primary one first
  std::string home;
  std::string shell;
};

class Accounts {
 public:
  // Malformed lines are skipped.
  Accounts(std::string_view passwd, std::string_view group);
  // This machine's accounts, reloaded whenever either file has changed. Thread-safe.
  static std::shared_ptr<const Accounts> current();

  std::optional<User> find(std::string_view name) const;
  std::optional<User> find(uid_t uid) const;
  // The name, or else the id in decimal.
  std::string user_name(uid_t uid) const;
  std::string group_name(gid_t gid) const;

 private:
  struct Group {
    std::string name;
    gid_t gid;
    std::vector<std::string> members;
  };
  User with_groups(User user) const;

  std::vector<User> users_;
  std::vector<Group> groups_;
};

}  // namespace envd
