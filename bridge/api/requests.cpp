#include "bridge/api/requests.hpp"

#include <algorithm>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "bridge/dialects/seacloud.hpp"
#include "bridge/routing.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {
namespace {

constexpr std::int64_t century = 100LL * 366 * 24 * 3600;
constexpr std::int64_t default_ready_ms = 30'000;
constexpr std::int64_t longest_ready_ms = 3'600'000;
constexpr std::size_t longest_token = 4096;

// For text that will be a header's value.
bool is_one_word(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > ' ' && c < 0x7F; });
}

void read_token(JsonObject& body, std::string_view name, std::string& target) {
  body.read(name, target);
  if (!body.has(name)) return;
  if (target.empty() || target.size() > longest_token || !is_one_word(target) || contains(target, "\\")) {
    body.reject(name, "must be printable ASCII, with no spaces or backslashes");
  }
}

bool is_variable(const StringMap::value_type& variable) {
  const auto& [name, value] = variable;
  return !name.empty() && !contains(name, "=") && (name + value).find('\0') == std::string::npos;
}

void read_common(JsonObject& body, SandboxRecord& record) {
  body.read("templateID", record.template_id).read("metadata", record.metadata);
  read_settings(body, record.settings);
  // The agent would refuse them too, but only once a guest has been booted.
  if (record.settings.env_vars && !std::ranges::all_of(*record.settings.env_vars, is_variable)) {
    body.reject("envVars", "needs names that are not empty and have no '=', and no NUL byte anywhere");
  }
  read_seconds(body, "idleTimeout", record.policy.idle_timeout);
}

Result<> read_network(JsonObject network, Policy& policy) {
  network.read("allowPublicTraffic", policy.public_traffic).read("maskRequestHost", policy.masked_host);
  if (!is_one_word(policy.masked_host)) network.reject("maskRequestHost", "must be a host name");
  return refuse_false(network, "exposeLocalhostPorts", "hiding loopback ports");
}

// E2B's spelling, and then CubeSandbox's.
void read_lifecycle(JsonObject& body, Policy& policy) {
  body.read("autoPause", policy.auto_pause).object("autoResume").read("enabled", policy.auto_resume);
  read_seconds(body, "pausedRetentionSeconds", policy.paused_retention);

  std::string on_timeout = "kill";
  JsonObject lifecycle = body.object("lifecycle");
  lifecycle.read("onTimeout", on_timeout).read("autoResume", policy.auto_resume);
  if (on_timeout != "kill" && on_timeout != "pause") lifecycle.reject("onTimeout", "must be kill or pause");
  policy.auto_pause |= on_timeout == "pause";
}

}  // namespace

void read_seconds(JsonObject& body, std::string_view name, std::int64_t& target) {
  body.read(name, target);
  if (target < 0 || target > century) body.reject(name, "must be between 0 seconds and 100 years");
}

std::optional<Lifetime> read_lifetime(JsonObject& body) {
  std::optional<Lifetime> lifetime;
  body.read("timeout", lifetime);
  if (lifetime && (*lifetime < never || *lifetime > century)) {
    body.reject("timeout", "must be between 0 seconds and 100 years, or -1 for never");
  }
  return lifetime;
}

std::optional<Lifetime> read_initial_lifetime(JsonObject& body) {
  const std::optional<Lifetime> lifetime = read_lifetime(body);
  return lifetime == 0 ? std::nullopt : lifetime;
}

Result<> refuse_false(JsonObject& body, std::string_view name, std::string_view what) {
  bool on = true;
  body.read(name, on);
  if (!on) return fail(Code::unimplemented, "{} is false, but this bridge does not support {}", name, what);
  return {};
}

Result<> finish(const JsonObject& body) {
  TRY(body.status());
  if (const auto name = body.first_unread()) return fail(Code::unimplemented, "this bridge does not support {}", *name);
  return {};
}

Result<Registration> read_registration(std::string id, JsonObject& body) {
  TRY(check_sandbox_id(id));
  Registration registration;
  SandboxRecord& record = registration.record;
  record.id = std::move(id);
  body.require("address", record.address).read("allowPublicTraffic", record.policy.public_traffic);
  read_common(body, record);
  read_token(body, "accessToken", record.access_token);
  read_token(body, "previousAccessToken", registration.previous_token);
  body.read("resetConnections", registration.reset_connections);
  registration.lifetime = read_lifetime(body).value_or(0);  // 0 leaves the deadline as it is

  std::int64_t ready_ms = default_ready_ms;
  body.read("readyTimeoutMs", ready_ms);
  if (ready_ms <= 0 || ready_ms > longest_ready_ms) body.reject("readyTimeoutMs", "must be from 1 ms to an hour");
  registration.ready_timeout = from_millis(ready_ms);

  if (const auto name = body.first_unread()) body.reject(*name, "is not a field of a registration");
  TRY(body.status());
  TRY(Address::parse(record.address));
  return registration;
}

Result<SandboxRecord> read_creation(JsonObject& body, bool from_seacloud) {
  SandboxRecord wish;
  wish.policy.public_traffic = true;
  read_common(body, wish);
  if (wish.template_id.empty()) body.reject("templateID", "is required");
  body.read("cpuCount", wish.size.cpu_count).read("memoryMB", wish.size.memory_mb);
  if (wish.size.cpu_count < 0 || wish.size.memory_mb < 0) body.reject("cpuCount and memoryMB", "must be positive");
  bool always_secure = true;
  body.read("secure", always_secure);
  if (from_seacloud) {
    TRY(seacloud::read_creation(body, wish.policy));
  } else {
    read_lifecycle(body, wish.policy);
  }
  TRY(read_network(body.object("network"), wish.policy));
  TRY(refuse_false(body, "allow_internet_access", "network rules"));
  if (wish.policy.auto_pause) TRY(refuse_false(body, "autoPauseMemory", "a cold boot"));
  bool only_matters_with_auto_pause = true;
  body.read("autoPauseMemory", only_matters_with_auto_pause);
  // Even an empty one asks for a gateway.
  if (body.has("mcp")) return fail(Code::unimplemented, "this bridge does not support mcp");
  return wish;
}

}  // namespace envd::bridge
