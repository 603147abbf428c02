// The API's response messages, shared by its handlers and the CLI commands. Templates are in template_messages.hpp.
//
// `team` is empty for objects that the operator owns.
#pragma once

#include "bridge/lifecycle/record.hpp"

namespace envd::bridge {

struct SandboxIdentity {
  std::string id;
  std::string template_id;
  std::string envd_version;
  std::string client_id = "envd-bridge";

  void describe(Fields& f) {
    f.required("sandboxID", id)
        .add("templateID", template_id)
        .add("clientID", client_id)
        .add("envdVersion", envd_version);
  }
};

struct SandboxTokens {
  std::string access_token;
  std::string traffic_token;
  std::string domain;
  std::string agent_url;  // for SeaCloud's SDKs

  void describe(Fields& f) {
    f.add("envdAccessToken", access_token).add("trafficAccessToken", traffic_token).add("domain", domain);
    f.sparse("envdUrl", agent_url);
  }
};

// What a client needs to use a sandbox.
struct ConnectedSandbox {
  SandboxIdentity identity;
  SandboxTokens tokens;

  void describe(Fields& f) {
    identity.describe(f);
    tokens.describe(f);
  }
};

// Also used in requests, where `name` may be a volume id.
struct VolumeMount {
  std::string name;
  std::string path;
  bool read_only = false;

  void describe(Fields& f) { f.required("name", name).required("path", path).sparse("readOnly", read_only); }
};

// A sandbox in a list response, which includes no tokens.
struct ListedSandbox {
  SandboxIdentity identity;
  State state = State::running;
  std::string address;
  std::string team;
  Timestamp started_at;
  Timestamp end_at;
  std::optional<Timestamp> expires_at;
  std::optional<std::int64_t> paused_retention;
  MachineSize size;
  StringMap metadata;
  std::vector<VolumeMount> volume_mounts;

  void describe(Fields& f) {
    identity.describe(f);
    f.add("state", state)
        .add("address", address)
        .sparse("team", team)
        .add("startedAt", started_at)
        .add("endAt", end_at);
    f.nullable("expiresAt", expires_at).nullable("pausedRetentionSeconds", paused_retention);
    size.describe(f);
    f.add("metadata", metadata).add("volumeMounts", volume_mounts);
  }
};

struct SandboxLifecycle {
  bool auto_resume = false;
  std::string on_timeout;

  void describe(Fields& f) { f.add("autoResume", auto_resume).add("onTimeout", on_timeout); }
};

struct SandboxDetail {
  ListedSandbox listed;
  SandboxTokens tokens;
  std::string node;
  std::int64_t idle_timeout = 0;
  std::optional<bool> internet_access;
  std::string network;  // JSON, whose shape depends on the dialect
  SandboxLifecycle lifecycle;

  void describe(Fields& f) {
    listed.describe(f);
    tokens.describe(f);
    f.sparse("nodeID", node).sparse("idleTimeout", idle_timeout).nullable("allowInternetAccess", internet_access);
    f.raw("network", network).add("lifecycle", lifecycle);
  }
};

// Exactly one of the two members is set.
struct ForkOutcome {
  std::optional<ConnectedSandbox> sandbox;
  std::optional<Failure> error;

  void describe(Fields& f) { f.add("sandbox", sandbox).add("error", error); }
};

struct RolledBack {
  std::string sandbox_id;
  std::string snapshot_id;
  std::string status = "success";

  void describe(Fields& f) { f.add("sandboxID", sandbox_id).add("snapshotID", snapshot_id).add("status", status); }
};

struct SnapshotView {
  std::string id;
  std::vector<std::string> names;
  std::string team;

  void describe(Fields& f) { f.required("snapshotID", id).add("names", names).sparse("team", team); }
};

// A secret's metadata. Its value is never returned.
struct SecretView {
  std::string id;
  std::string name;
  std::string team;
  std::int64_t version = 0;
  StringMap metadata;
  bool is_randomized = false;
  Timestamp created_at;
  Timestamp updated_at;
  std::string placeholder;

  void describe(Fields& f) {
    f.add("secretID", id)
        .add("name", name)
        .sparse("team", team)
        .add("currentVersion", version)
        .add("metadata", metadata);
    f.add("randomizedPlaceholder", is_randomized).add("createdAt", created_at).add("updatedAt", updated_at);
    f.sparse("placeholder", placeholder);
  }
};

struct VolumeView {
  std::string id;
  std::string name;
  std::string team;
  std::string token;  // omitted in lists

  void describe(Fields& f) { f.add("volumeID", id).add("name", name).sparse("team", team).sparse("token", token); }
};

struct RefusalView {
  Timestamp time;
  std::int64_t count = 0;
  std::string kind;
  std::string outcome;
  std::string destination;
  std::string request;
  std::string rule;
  std::string reason;

  void describe(Fields& f) {
    f.add("time", time).add("count", count).add("kind", kind).add("outcome", outcome).add("destination", destination);
    f.add("request", request).add("rule", rule).add("reason", reason);
  }
};

struct LogEntryView {
  Timestamp time;
  std::string level;
  std::string message;
  StringMap fields;

  void describe(Fields& f) {
    f.required("timestamp", time).add("level", level).add("message", message).add("fields", fields);
  }
};

// The response of /v2/sandboxes/{id}/logs.
struct LogPage {
  std::vector<LogEntryView> entries;

  void describe(Fields& f) { f.add("logs", entries); }
};

struct NodeView {
  std::string name;
  std::string address;
  std::string status;             // "ready", "draining", "unreachable" or "gone"
  std::optional<Resources> used;  // includes pooled guests
  std::optional<std::int64_t> builds;

  void describe(Fields& f) {
    f.add("nodeID", name).add("address", address).add("status", status).add("used", used).add("builds", builds);
  }
};

}  // namespace envd::bridge
