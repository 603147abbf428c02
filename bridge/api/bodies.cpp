#include "bridge/api/bodies.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/proxy/headers.hpp"
#include "rpc/address.hpp"
#include "rpc/json_object.hpp"

namespace envd::bridge {
namespace {

constexpr std::int64_t century = 100LL * 366 * 24 * 3600;
constexpr std::int64_t longest_ready_ms = 3'600'000;
constexpr std::int64_t max_forks = 100;
constexpr std::size_t max_https_ports = 128;
constexpr std::size_t longest_snapshot_name = 256;
constexpr std::size_t longest_token = 4096;
constexpr std::size_t longest_host = 261;  // a name and a port
// execve's limit on one string with 4 KiB pages (MAX_ARG_STRLEN), less the "=" and the NUL.
constexpr std::size_t longest_variable = (128 << 10) - 2;

// Whether the text is printable ASCII with no spaces, and so is safe as a header value.
bool is_one_word(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > ' ' && c < 0x7F; });
}

void check_token(JsonObject& source, std::string_view name, const std::optional<std::string>& token) {
  if (token && (token->empty() || token->size() > longest_token || !is_one_word(*token) || contains(*token, "\\"))) {
    source.reject(name, "must be printable ASCII, with no spaces or backslashes");
  }
}

bool has_nul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

// Rejects settings that would make every command fail. The agent rejects most of them too, but only after a boot.
void check_settings(JsonObject& source, const GuestSettings& settings) {
  const auto is_control = [](unsigned char c) { return c < ' '; };
  if (settings.default_user.size() >= LOGIN_NAME_MAX || std::ranges::any_of(settings.default_user, is_control)) {
    source.reject("defaultUser", "is too long for an account's name, or has a control character");
  }
  if (settings.default_workdir.size() >= PATH_MAX || has_nul(settings.default_workdir)) {
    source.reject("defaultWorkdir", "is too long for a path, or has a NUL byte");
  }
  for (const auto& [name, value] : settings.env_vars.value_or(StringMap())) {
    if (name.empty() || contains(name, "=") || has_nul(name) || has_nul(value)) {
      source.reject("envVars", "needs names that are not empty and have no '=', and no NUL byte anywhere");
    } else if (name.size() + value.size() > longest_variable) {
      source.reject("envVars",
                    fmt::format("has '{}', which is longer than the {} bytes that Linux takes in one variable",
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

}  // namespace

void check_seconds(JsonObject& source, std::string_view name, std::optional<std::int64_t> seconds) {
  if (seconds && (*seconds < 0 || *seconds > century)) source.reject(name, "must be between 0 seconds and 100 years");
}

void TimeoutBody::validate(JsonObject& source) const {
  if (seconds && (*seconds < never || *seconds > century))
    source.reject("timeout", "must be between 0 seconds and 100 years, or -1 for never");
}

std::optional<Ports> HttpsPorts::ports() const {
  if (!numbers) return std::nullopt;
  const std::set<std::uint32_t> distinct(numbers->begin(), numbers->end());
  return Ports(distinct.begin(), distinct.end());
}

void HttpsPorts::validate(JsonObject& source) const {
  constexpr std::string_view key = "httpsPorts";
  if (!numbers) return;
  for (const std::int64_t number : *numbers) {
    if (number < 1 || number > UINT16_MAX)
      source.reject(key, fmt::format("has {}, and a port is from 1 to 65535", number));
    if (number == agent_port) source.reject(key, fmt::format("has {}, which is the agent's own port", number));
  }
  if (ports()->size() > max_https_ports) source.reject(key, fmt::format("has more than {} ports", max_https_ports));
}

void InboundSettings::validate(JsonObject& source) const {
  const std::string mask = masked_host.value_or("");
  if (!mask.empty() && (mask.size() > longest_host || !is_host_mask(mask)))
    source.reject("maskRequestHost", "must be a host, with a port or without, such as localhost:${PORT}");
}

void SandboxBody::validate(JsonObject& source) const {
  check_settings(source, settings);
  check_seconds(source, "idleTimeout", idle_timeout);
}

void CreateBody::validate(JsonObject& source) const {
  if (sandbox.template_id.empty()) source.reject("templateID", "is required");
  if (cpu_count < 0 || memory_mb < 0) source.reject("cpuCount and memoryMB", "must be positive");
  if (memory_mb > INT32_MAX) source.reject("memoryMB", "is more than any host has");
}

void RegistrationBody::validate(JsonObject& source) const {
  check_token(source, "accessToken", access_token);
  check_token(source, "previousAccessToken", previous_token);
  if (ready_timeout_ms <= 0 || ready_timeout_ms > longest_ready_ms)
    source.reject("readyTimeoutMs", "must be from 1 ms to an hour");
}

void SnapshotBody::validate(JsonObject& source) const {
  if (name.size() > longest_snapshot_name)
    source.reject("name", fmt::format("is longer than {} bytes", longest_snapshot_name));
}

void ForkBody::validate(JsonObject& source) const {
  if (count < 1 || count > max_forks) source.reject("count", fmt::format("must be from 1 to {}", max_forks));
}

}  // namespace envd::bridge
