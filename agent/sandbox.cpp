#include "agent/sandbox.hpp"

#include <cstdlib>

#include "base/secret.hpp"
#include "guest/hosts.hpp"

namespace envd::agent {
namespace {

// An image may have no /etc/passwd, and a container may run under an id that is not in it.
User own_user(const Accounts& accounts) {
  const uid_t uid = ::geteuid();
  if (auto known = accounts.find(uid)) return std::move(*known);
  const char* home = std::getenv("HOME");
  return {uid == 0 ? "root" : std::to_string(uid), uid, ::getegid(), {::getegid()}, home ? home : "/", "/bin/sh"};
}

}  // namespace

bool AccessToken::matches(std::string_view offered) const { return value_ && secrets_equal(*value_, offered); }

void AccessToken::set(std::optional<std::string> token) {
  if (token ? matches(*token) : !value_) return;
  value_ = std::move(token);
  replaced_.notify();
}

process::Environment Sandbox::variables() const {
  process::Environment all = internal_variables;
  all.insert(init_variables.begin(), init_variables.end());
  return all;
}

process::Environment Sandbox::environment_for(const User& user) const {
  // Highest precedence first, since insert() does not overwrite.
  process::Environment env = variables();
  env.insert({{"USER", user.name}, {"LOGNAME", user.name}});
  // An image with HOME=/root was built to run as root. Other users cannot enter /root, so use the user's own home.
  const auto home = image_variables.find("HOME");
  if (home == image_variables.end() || home->second == "/root") env.emplace("HOME", user.home);
  env.insert(image_variables.begin(), image_variables.end());
  const char* path = std::getenv("PATH");  // the kernel gives PID 1 none
  env.emplace("PATH", path ? path : "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  if (exports_hostname) env.emplace("HOSTNAME", guest::hostname());
  return env;
}

Result<User> Sandbox::find_user(std::string_view name) const {
  const auto accounts = Accounts::current();
  if (name.empty()) name = default_user;
  std::optional<User> user = name.empty() ? std::nullopt : accounts->find(name);
  if (!user) user = own_user(*accounts);
  if (!name.empty() && user->name != name) return fail(Code::unauthenticated, "invalid username: '{}'", name);
  if (::geteuid() != 0 && user->uid != ::geteuid()) {
    return fail(Code::permission_denied, "the agent is not root, so it cannot act as '{}'", name);
  }
  if (user->uid == ::geteuid() && !own_home.empty()) user->home = own_home;
  return std::move(*user);
}

Sandbox::State Sandbox::save() const {
  return {token.value(), image_variables, init_variables, internal_variables,
          default_user,  default_workdir, newest_init};
}

void Sandbox::adopt(State state) {
  token.set(std::move(state.token));
  image_variables = std::move(state.image_variables);
  init_variables = std::move(state.init_variables);
  internal_variables = std::move(state.internal_variables);
  default_user = std::move(state.default_user);
  default_workdir = std::move(state.default_workdir);
  newest_init = state.newest_init;
}

}  // namespace envd::agent
