#include <unistd.h>

#include "agent/machine/handlers.hpp"
#include "agent/machine/machine.hpp"
#include "base/json_writer.hpp"
#include "base/version.hpp"

namespace envd::agent {
namespace {

void write_features(JsonWriter& json, const Agent& agent) {
  const process::CgroupTree& cgroups = agent.commands.cgroups;
  json.begin_object();
  // The device's presence is all that can be told without binding or dialling.
  json.member("vsock", ::access("/dev/vsock", F_OK) == 0);
  json.member("cgroups", !cgroups.root().empty());
  json.member("memoryLimit", cgroups.has_controller("memory"));
  json.member("cpuLimit", cgroups.has_controller("cpu"));
  json.member("pidsLimit", cgroups.has_controller("pids"));
  json.member("seccomp", process::SeccompProfiles::supported());
  json.member("devpts", static_cast<bool>(pty::open_terminal({})));
  json.member("inotify", ::access("/proc/sys/fs/inotify", F_OK) == 0);
  json.member("egress", agent.machine && agent.machine->egress);
  json.member("fuse", ::access("/dev/fuse", F_OK) == 0);
  json.member("skLookup", agent.machine && guest::can_steer());
  json.end_object();
}

// Keyed by flag name; times are in milliseconds.
void write_limits(JsonWriter& json, Limits limits) {
  json.begin_object();
  for (const Limits::Row& row : limits.rows()) {
    json.member(row.flag.name, row.count ? static_cast<std::int64_t>(*row.count) : to_millis(*row.time));
  }
  json.end_object();
}

std::string_view token_state(const Agent& agent) {
  if (agent.sandbox.token.value()) return "set";
  return agent.is_open() ? "anonymous" : "none";
}

}  // namespace

Task<Result<>> health(Call& call) {
  forbid_caching(call);
  call.exchange.respond(204);
  co_return {};
}

Task<Result<>> list_variables(Call& call) {
  std::string body;
  JsonWriter json(body);
  json.begin_object();
  for (const auto& [name, value] : call.agent.sandbox.variables()) json.member(name, value);
  json.end_object();
  forbid_caching(call);
  call.exchange.respond_json(200, body);
  co_return {};
}

Task<Result<>> capabilities(Call& call) {
  const Agent& agent = call.agent;
  const Result<User> user = agent.sandbox.find_user("");
  std::string body;
  JsonWriter json(body);
  json.begin_object().member("version", product_version()).member("protocolVersion", protocol_version);
  json.member("guest", agent.options.guest).member("uid", ::geteuid()).member("token", token_state(agent));
  json.member("defaultUser", user ? user->name : agent.sandbox.default_user);
  json.key("listeners").begin_array();
  for (const Address& address : agent.listeners) json.value(address.to_string());
  json.end_array().key("seccompProfiles").begin_array();
  for (const std::string& name : agent.commands.seccomp.names()) json.value(name);
  write_features(json.end_array().key("features"), agent);
  write_limits(json.key("limits"), agent.options.limits);
  json.end_object();
  forbid_caching(call);
  call.exchange.respond_json(200, body);
  co_return {};
}

}  // namespace envd::agent
