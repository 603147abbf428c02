// The sandbox's settings, as given by the control plane.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/accounts.hpp"
#include "base/event.hpp"
#include "base/result.hpp"
#include "process/spec.hpp"

namespace envd::agent {

class AccessToken {
 public:
  const std::optional<std::string>& value() const { return value_; }
  // In constant time. Nothing matches while there is no token.
  bool matches(std::string_view offered) const;
  void set(std::optional<std::string> token);
  // Completes when the token next changes, which also ends every call that the old token authenticated.
  Task<> until_replaced() { return replaced_.next(); }

 private:
  std::optional<std::string> value_;
  Event replaced_;
};

struct Sandbox {
  // What can change after the start.
  struct State {
    std::optional<std::string> token;
    process::Environment image_variables, init_variables, internal_variables;
    std::string default_user, default_workdir;
    std::optional<Timestamp> newest_init;
    void describe(Fields& f) {
      f.bytes(1, "token", token).add(2, "image_variables", image_variables).add(3, "init_variables", init_variables);
      f.add(4, "internal_variables", internal_variables).bytes(5, "default_user", default_user);
      f.bytes(6, "default_workdir", default_workdir).add(7, "newest_init", newest_init);
    }
  };
  State save() const;
  void adopt(State state);

  // What /envs shows: the variables of /init, overridden by the internal ones.
  process::Environment variables() const;
  // A command's base environment, before its own variables are added.
  process::Environment environment_for(const User& user) const;
  // An empty name is the default user. An unknown one is `unauthenticated`.
  Result<User> find_user(std::string_view name) const;

  AccessToken token;
  process::Environment image_variables;
  process::Environment init_variables;
  process::Environment internal_variables;  // E2B_*
  std::string default_user;                 // if empty, the agent's own
  std::string default_workdir;
  std::string own_home;  // of the agent's account, if not the usual one
  bool exports_hostname = false;
  std::optional<Timestamp> newest_init;
};

}  // namespace envd::agent
