#pragma once

#include <sys/stat.h>

#include <string_view>
#include <vector>

#include "base/accounts.hpp"
#include "base/result.hpp"

namespace envd::fs {

// The owners of the symbolic links that a path led through, except root and this process's own user.
//
// The agent is root, so a link planted by the workload could redirect it to any file. Past such a link it therefore
// does only what each of these users could have done themselves. With no owners every check passes, at no cost. The
// `path` of a check is for its error message. Only the resolver and the operations of place.hpp use this.
class LinkOwners {
 public:
  void add(uid_t uid);
  bool empty() const { return users_.empty(); }
  const std::vector<User>& users() const { return users_; }

  // `access` is made of R_OK, W_OK and X_OK. The descriptor may be O_PATH.
  Result<> may_access(int fd, int access, std::string_view path) const;
  // Checks permission to remove, rename or replace `name`, or to create it if it does not exist.
  Result<> may_change_name(int directory, const std::string& name, std::string_view path) const;
  // Checks ownership, which setting the mode or the times requires.
  Result<> must_own(const struct stat& status, std::string_view path) const;

 private:
  std::vector<User> users_;
};

}  // namespace envd::fs
