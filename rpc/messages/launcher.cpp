#include "rpc/messages/launcher.hpp"

namespace envd {

void GuestSettings::inherit(const GuestSettings& defaults) {
  if (default_user.empty()) default_user = defaults.default_user;
  if (default_workdir.empty()) default_workdir = defaults.default_workdir;
  if (!defaults.env_vars) return;
  if (!env_vars) env_vars.emplace();
  env_vars->insert(defaults.env_vars->begin(), defaults.env_vars->end());
}

}  // namespace envd
