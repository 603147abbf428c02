// The request bodies of the sandbox calls, shared by their handlers and the CLI commands.
#pragma once

#include "bridge/api/messages.hpp"
#include "bridge/lifecycle/record.hpp"

namespace envd::bridge {

// Rejects a field that is not a plausible number of seconds.
void check_seconds(JsonObject& source, std::string_view name, std::optional<std::int64_t> seconds);

struct TimeoutBody {
  std::optional<std::int64_t> seconds;  // -1 is never

  void describe(Fields& f) { f.add("timeout", seconds).validated(*this); }
  void validate(JsonObject& source) const;
};

// Clients use both spellings, at the top level and in `network`.
struct InternetAccess {
  std::optional<bool> snake_case;
  std::optional<bool> camel_case;

  void describe(Fields& f) { f.add("allow_internet_access", snake_case).add("allowInternetAccess", camel_case); }
};

struct HttpsPorts {
  std::optional<std::vector<std::int64_t>> numbers;

  // Sorted, and without duplicates.
  std::optional<Ports> ports() const;
  void describe(Fields& f) { f.add("httpsPorts", numbers).validated(*this); }
  void validate(JsonObject& source) const;
};

// The fields of a `network` object that are about inbound traffic.
struct InboundSettings {
  std::optional<bool> public_traffic;
  std::optional<std::string> masked_host;
  HttpsPorts https;
  std::optional<bool> exposes_loopback;

  void describe(Fields& f) {
    f.add("allowPublicTraffic", public_traffic).add("maskRequestHost", masked_host);
    https.describe(f);
    f.add("exposeLocalhostPorts", exposes_loopback).validated(*this);
  }
  void validate(JsonObject& source) const;
};

// An unknown field is an error, so that a misspelt readOnly cannot give a writable mount.
struct WantedVolume {
  VolumeMount mount;

  void describe(Fields& f) { mount.describe(f.closed_unless_empty()); }
};

// What a create and a registration have in common.
struct SandboxBody {
  std::string template_id;
  std::optional<StringMap> metadata;
  GuestSettings settings;
  TimeoutBody timeout;
  std::optional<std::int64_t> idle_timeout;
  std::optional<std::vector<WantedVolume>> volumes;

  void describe(Fields& f) {
    settings.describe(f.sparse("templateID", template_id).add("metadata", metadata));
    timeout.describe(f);
    f.add("idleTimeout", idle_timeout).add("volumeMounts", volumes).validated(*this);
  }
  void validate(JsonObject& source) const;
};

// The fields that differ between dialects, and the outbound rules, are read apart from these.
struct CreateBody {
  SandboxBody sandbox;
  std::int64_t cpu_count = 0;
  std::int64_t memory_mb = 0;
  bool auto_pause = false;
  std::optional<bool> auto_pause_memory;
  // Clients put these at the top level as well as in `network`.
  InboundSettings inbound;
  std::optional<InboundSettings> network;
  std::optional<bool> secure;  // ignored: every sandbox has a token
  std::string mcp;             // ignored: the SDK starts the gateway itself

  void describe(Fields& f) {
    sandbox.describe(f);
    f.sparse("cpuCount", cpu_count).sparse("memoryMB", memory_mb);
    inbound.describe(f.sparse("autoPause", auto_pause).add("autoPauseMemory", auto_pause_memory));
    f.add("network", network).add("secure", secure).raw("mcp", mcp).validated(*this);
  }
  void validate(JsonObject& source) const;
};

struct RegistrationBody {
  SandboxBody sandbox;
  std::string address;
  std::optional<std::string> access_token;
  std::optional<std::string> previous_token;
  std::optional<bool> public_traffic;
  std::optional<HttpsPorts> network;
  std::optional<bool> network_isolated;
  bool reset_connections = false;
  std::int64_t ready_timeout_ms = 30'000;

  void describe(Fields& f) {
    sandbox.describe(f.required("address", address));
    f.add("accessToken", access_token).add("previousAccessToken", previous_token);
    f.add("allowPublicTraffic", public_traffic).add("network", network).add("networkIsolated", network_isolated);
    f.sparse("resetConnections", reset_connections).add("readyTimeoutMs", ready_timeout_ms).validated(*this);
  }
  void validate(JsonObject& source) const;
};

struct ConnectBody {
  TimeoutBody timeout;
  std::optional<bool> keep_memory;

  void describe(Fields& f) { timeout.describe(f.add("memory", keep_memory)); }
};

struct ResumeBody {
  ConnectBody connect;
  std::optional<bool> auto_pause;

  void describe(Fields& f) { connect.describe(f.add("autoPause", auto_pause)); }
};

struct PauseBody {
  std::optional<bool> memory;
  std::optional<bool> keep_memory;  // go-e2b's name for `memory`
  bool only_if_healthy = false;

  void describe(Fields& f) {
    f.add("memory", memory).add("keepMemory", keep_memory).sparse("requireHealthyGuest", only_if_healthy);
  }
};

struct SnapshotBody {
  std::string name;
  bool keep_memory = true;

  void describe(Fields& f) { f.add("name", name).add("memory", keep_memory).validated(*this); }
  void validate(JsonObject& source) const;
};

struct ForkBody {
  std::int64_t count = 1;
  TimeoutBody timeout;

  void describe(Fields& f) { timeout.describe(f.add("count", count).validated(*this)); }
  void validate(JsonObject& source) const;
};

enum class NodeStatus { draining, ready };

inline EnumType describe(NodeStatus) {
  static constexpr std::array<EnumValue, 2> values = {{{0, "draining"}, {1, "ready"}}};
  return {"", values};
}

struct NodeStatusBody {
  NodeStatus status = NodeStatus::ready;

  void describe(Fields& f) { f.required("status", status); }
};

}  // namespace envd::bridge
