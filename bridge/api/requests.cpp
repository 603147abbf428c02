#include "bridge/api/requests.hpp"

#include <algorithm>
#include <climits>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/dialects/cubesandbox.hpp"
#include "bridge/api/dialects/seacloud.hpp"
#include "bridge/proxy/headers.hpp"
#include "bridge/templates/names.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {
namespace {

constexpr std::int64_t century = 100LL * 366 * 24 * 3600;
constexpr std::int64_t default_ready_ms = 30'000;
constexpr std::int64_t longest_ready_ms = 3'600'000;
constexpr std::size_t longest_token = 4096;
constexpr std::size_t longest_host = 261;  // a name and a port
// execve's limit on one string with 4 KiB pages (MAX_ARG_STRLEN), less the "=" and the NUL.
constexpr std::size_t longest_variable = (128 << 10) - 2;

// Whether the text is printable ASCII with no spaces, and so is safe as a header value.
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

bool has_nul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

// Rejects settings that would make every command fail. The agent rejects most of them too, but only after a boot.
void read_checked_settings(JsonObject& body, GuestSettings& settings) {
  body.read(settings);
  const auto is_control = [](unsigned char c) { return c < ' '; };
  if (settings.default_user.size() >= LOGIN_NAME_MAX || std::ranges::any_of(settings.default_user, is_control)) {
    body.reject("defaultUser", "is too long for an account's name, or has a control character");
  }
  if (settings.default_workdir.size() >= PATH_MAX || has_nul(settings.default_workdir)) {
    body.reject("defaultWorkdir", "is too long for a path, or has a NUL byte");
  }
  for (const auto& [name, value] : settings.env_vars.value_or(StringMap())) {
    if (name.empty() || contains(name, "=") || has_nul(name) || has_nul(value)) {
      body.reject("envVars", "needs names that are not empty and have no '=', and no NUL byte anywhere");
    } else if (name.size() + value.size() > longest_variable) {
      body.reject("envVars", fmt::format("has '{}', which is longer than the {} bytes that Linux takes in one variable",
                                         excerpt(name), longest_variable));
    }
  }
}

// Whether the mask is a host name or an IP address, with an optional port.
bool is_host_mask(const std::string& mask) {
  const std::string expanded = expand_host_mask(mask, 1);
  std::string_view host = expanded;
  if (const std::size_t colon = host.rfind(':'); colon != std::string_view::npos && !host.ends_with(']')) {
    if (!parse_integer<std::uint16_t>(host.substr(colon + 1))) return false;
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) return is_ip_address(host.substr(1, host.size() - 2));
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
  if (host.empty() || host.starts_with('.') || contains(host, "..")) return false;
  return to_lower(host).find_first_not_of(allowed) == std::string::npos;
}

std::optional<Ports> read_https_ports(JsonObject& object) {
  constexpr std::string_view key = "httpsPorts";
  constexpr std::size_t most_https_ports = 128;
  if (!object.has(key)) return std::nullopt;
  std::vector<std::int64_t> numbers;
  object.read(key, numbers);
  std::set<std::uint32_t> ports;
  for (const std::int64_t number : numbers) {
    if (number < 1 || number > UINT16_MAX) {
      object.reject(key, fmt::format("has {}, and a port is from 1 to 65535", number));
    } else if (number == agent_port) {
      object.reject(key, fmt::format("has {}, which is the agent's own port", number));
    } else {
      ports.insert(static_cast<std::uint32_t>(number));
    }
  }
  if (ports.size() > most_https_ports) object.reject(key, fmt::format("has more than {} ports", most_https_ports));
  return Ports(ports.begin(), ports.end());
}

// Reads the lifecycle fields in E2B's spelling, and then in CubeSandbox's.
void read_lifecycle(JsonObject& body, SandboxRecord& record) {
  Policy& policy = record.policy;
  body.read("autoPause", policy.auto_pause).object("autoResume").read("enabled", record.access.auto_resume);
  read_seconds(body, "pausedRetentionSeconds", policy.paused_retention);
  cubesandbox::read_lifecycle(body, record);
}

std::optional<std::int64_t> read_timeout_seconds(JsonObject& body) {
  std::optional<std::int64_t> seconds;
  body.read("timeout", seconds);
  if (seconds && (*seconds < never || *seconds > century)) {
    body.reject("timeout", "must be between 0 seconds and 100 years, or -1 for never");
  }
  return seconds;
}

}  // namespace

void read_seconds(JsonObject& body, std::string_view name, std::int64_t& target) {
  body.read(name, target);
  if (target < 0 || target > century) body.reject(name, "must be between 0 seconds and 100 years");
}

std::optional<Timeout> read_timeout(JsonObject& body, Dialect dialect) {
  const std::optional<std::int64_t> seconds = read_timeout_seconds(body);
  if (!seconds) return std::nullopt;
  return Timeout{*seconds, dialect == Dialect::cubesandbox};
}

std::optional<Timeout> read_optional_timeout(JsonObject& body, Dialect dialect) {
  const std::optional<Timeout> timeout = read_timeout(body, dialect);
  return timeout && timeout->seconds == 0 ? std::nullopt : timeout;
}

Timeout read_initial_timeout(JsonObject& body, Dialect dialect) {
  return read_optional_timeout(body, dialect)
      .value_or(dialect == Dialect::cubesandbox ? cubesandbox::default_timeout : Timeout());
}

Task<Result<>> check_memory_option(Call& call, std::string_view name, bool keep_memory) {
  if (keep_memory) co_return {};
  const bool is_offered = co_await call.services.machines.can_drop_memory();
  if (!is_offered)
    co_return fail(Code::unimplemented, "{} is false, but the launcher does not support a cold boot", name);
  co_return {};
}

Result<> finish(const JsonObject& body) {
  TRY(body.status());
  if (const auto name = body.first_unread()) return fail(Code::unimplemented, "this bridge does not support {}", *name);
  return {};
}

Result<request::Update> read_network(JsonObject& network) {
  request::Update update;
  network.read("allowPublicTraffic", update.public_traffic).read("maskRequestHost", update.masked_host);
  const std::string mask = update.masked_host.value_or("");
  if (!mask.empty() && (mask.size() > longest_host || !is_host_mask(mask))) {
    network.reject("maskRequestHost", "must be a host, with a port or without, such as localhost:${PORT}");
  }
  update.https_ports = read_https_ports(network);
  bool exposes_loopback = true;
  network.read("exposeLocalhostPorts", exposes_loopback);
  if (!exposes_loopback)
    return fail(Code::unimplemented,
                "exposeLocalhostPorts is false, but this bridge does not support hiding loopback ports");
  return update;
}

Result<Registration> read_registration(JsonObject& body) {
  request::Register request;
  body.require("address", request.address).read("allowPublicTraffic", request.public_traffic);
  body.read("templateID", request.template_id).read("metadata", request.metadata);
  body.read("resetConnections", request.reset_connections).read("networkIsolated", request.network_isolated);
  JsonObject network = body.object("network");
  request.https_ports = read_https_ports(network);
  read_checked_settings(body, request.settings);
  if (body.has("idleTimeout")) read_seconds(body, "idleTimeout", request.idle_timeout.emplace());
  read_token(body, "accessToken", request.access_token);
  read_token(body, "previousAccessToken", request.previous_token);
  request.timeout = read_optional_timeout(body, Dialect::e2b);  // this call has no dialects

  TRY_LET(mounts, read_mount_request(body, request.metadata.value_or(StringMap())));
  if (request.metadata && !mounts.folders) mounts.folders.emplace();  // metadata is replaced as a whole

  std::int64_t ready_ms = default_ready_ms;
  body.read("readyTimeoutMs", ready_ms);
  if (ready_ms <= 0 || ready_ms > longest_ready_ms) body.reject("readyTimeoutMs", "must be from 1 ms to an hour");

  if (const auto name = body.first_unread()) body.reject(*name, "is not a field of a registration");
  TRY(body.status());
  TRY(Address::parse(request.address));
  return Registration{std::move(request), from_millis(ready_ms), std::move(mounts)};
}

Result<SandboxRecord> read_creation(JsonObject& body, Dialect dialect) {
  SandboxRecord record;
  body.read("templateID", record.template_id).read("metadata", record.metadata);
  if (record.template_id.empty()) body.reject("templateID", "is required");
  read_checked_settings(body, record.settings);
  read_seconds(body, "idleTimeout", record.policy.idle_timeout);
  body.read("cpuCount", record.size.cpu_count).read("memoryMB", record.size.memory_mb);
  if (record.size.cpu_count < 0 || record.size.memory_mb < 0) body.reject("cpuCount and memoryMB", "must be positive");
  if (record.size.memory_mb > std::numeric_limits<std::int32_t>::max())
    body.reject("memoryMB", "is more than any host has");
  bool always_secure = true;
  body.read("secure", always_secure);
  if (dialect == Dialect::seacloud) {
    seacloud::read_creation(body, record);
  } else {
    read_lifecycle(body, record);
  }

  // Clients put these fields at the top level as well as in `network`. Public traffic is off if either turns it off;
  // for the other fields, `network` wins.
  JsonObject network = body.object("network");
  TRY_LET(inner, read_network(network));
  TRY_LET(outer, read_network(body));
  record.access.public_traffic = inner.public_traffic.value_or(true) && outer.public_traffic.value_or(true);
  record.access.masked_host = inner.masked_host.value_or(outer.masked_host.value_or(""));
  record.access.https_ports = inner.https_ports.value_or(outer.https_ports.value_or(Ports()));

  Policy& policy = record.policy;
  body.read("autoPauseMemory", policy.auto_pause_memory);
  if (!policy.auto_pause) policy.auto_pause_memory = true;
  if (!policy.auto_pause_memory && record.access.auto_resume) {
    body.reject("autoPauseMemory", "cannot be false with autoResume: traffic cannot wake a sandbox that has no memory");
  }
  body.raw("mcp");  // the SDK starts the gateway itself
  return record;
}

Result<std::vector<std::string>> read_tags(JsonObject& body) {
  std::vector<std::string> given;
  TRY(body.read("tags", given).status());
  std::vector<std::string> tags;
  for (const std::string& text : given) {
    TRY_LET(tag, clean_tag(contains(text, ":") ? cut(text, ':').second : std::string_view(text)));
    if (std::ranges::count(tags, tag) == 0) tags.push_back(std::move(tag));
  }
  return tags;
}

Result<> check_build_size(const BuildRecord& build) {
  constexpr std::int64_t tebibyte = 1 << 20;
  if (build.size.cpu_count < 1 || build.size.cpu_count > 32)
    return fail(Code::invalid_argument, "a template has 1 to 32 CPUs");
  if (build.size.memory_mb < 128 || build.size.memory_mb > tebibyte) {
    return fail(Code::invalid_argument, "a template has from 128 MiB to 1 TiB of memory");
  }
  if (build.min_free_mb < 0 || build.min_free_mb > tebibyte) {
    return fail(Code::invalid_argument, "a template has up to 1 TiB of free disk");
  }
  return {};
}

}  // namespace envd::bridge
