#include "bridge/guest/settings.hpp"

namespace envd::bridge {

void GuestSettings::inherit(const GuestSettings& defaults) {
  if (default_user.empty()) default_user = defaults.default_user;
  if (default_workdir.empty()) default_workdir = defaults.default_workdir;
  if (!defaults.env_vars) return;
  if (!env_vars) env_vars.emplace();
  env_vars->insert(defaults.env_vars->begin(), defaults.env_vars->end());
}

void read_settings(JsonObject& object, GuestSettings& settings) {
  object.read("envVars", settings.env_vars);
  object.read("defaultUser", settings.default_user).read("defaultWorkdir", settings.default_workdir);
}

void write_settings(JsonWriter& json, const GuestSettings& settings) {
  if (settings.env_vars) write_map(json, "envVars", *settings.env_vars);
  if (!settings.default_user.empty()) json.member("defaultUser", settings.default_user);
  if (!settings.default_workdir.empty()) json.member("defaultWorkdir", settings.default_workdir);
}

}  // namespace envd::bridge
