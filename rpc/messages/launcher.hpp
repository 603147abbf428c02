// The launcher contract, for both of its sides. docs/launchers.md says what each verb gets and prints.
#pragma once

#include "base/fields.hpp"

namespace envd {

// 0 is unknown.
struct MachineSize {
  std::int64_t cpu_count = 0;
  std::int64_t memory_mb = 0;
  std::int64_t disk_size_mb = 0;

  bool operator==(const MachineSize&) const = default;
  void describe(Fields& f) { f.add("cpuCount", cpu_count).add("memoryMB", memory_mb).add("diskSizeMB", disk_size_mb); }
};

// The settings sent to the agent in /init. An empty one is not sent, and the agent keeps its current value.
struct GuestSettings {
  std::optional<StringMap> env_vars;
  std::string default_user;
  std::string default_workdir;

  // Fills in what is not set here. Variables are merged.
  void inherit(const GuestSettings& defaults);

  bool operator==(const GuestSettings&) const = default;
  void describe(Fields& f) {
    f.add("envVars", env_vars).sparse("defaultUser", default_user).sparse("defaultWorkdir", default_workdir);
  }
};

// The request of any verb. Each verb uses only the members that it needs.
struct LauncherRequest {
  std::string sandbox_id;
  std::string snapshot_id;
  std::string token_sha512;
  bool rotates_token = false;  // the caller will replace the response's `previous_token` with its own
  std::string egress_certificate;
  std::string template_id;
  std::string template_directory;
  std::string shared_directory;
  std::int64_t cpu_count = 0;
  std::int64_t memory_mb = 0;
  std::optional<StringMap> metadata;
  std::optional<bool> memory;  // sent only when it is false
  std::string path;

  bool keeps_memory() const { return memory.value_or(true); }
  void describe(Fields& f) {
    f.sparse("sandboxID", sandbox_id).sparse("snapshotID", snapshot_id).sparse("tokenSha512", token_sha512);
    f.sparse("rotatesToken", rotates_token).sparse("egressCertificate", egress_certificate);
    f.sparse("templateID", template_id).sparse("templateDirectory", template_directory);
    f.sparse("sharedDirectory", shared_directory).sparse("cpuCount", cpu_count).sparse("memoryMB", memory_mb);
    f.add("metadata", metadata).add("memory", memory).sparse("path", path);
  }
};

// The response of `create`.
struct Launched {
  std::string address;
  GuestSettings settings;
  MachineSize size;
  std::optional<bool> network_isolated;
  std::string previous_token;  // the agent's current token, if the launcher has already used the agent
  std::string hostname;
  std::string build_id;

  void describe(Fields& f) {
    f.required("address", address);
    settings.describe(f);
    size.describe(f);
    f.add("networkIsolated", network_isolated).sparse("previousAccessToken", previous_token);
    f.sparse("hostname", hostname).sparse("buildID", build_id);
  }
};

struct Resumed {
  std::optional<std::string> address;

  void describe(Fields& f) { f.add("address", address); }
};

enum class GuestState { running, paused, exited };

inline EnumType describe(GuestState) {
  static constexpr std::array<EnumValue, 3> values = {{{0, "running"}, {1, "paused"}, {2, "exited"}}};
  return {"", values};
}

// The response of `status`.
struct GuestStatus {
  using State = GuestState;

  State state = State::running;
  // Set only if the guest has exited, and where known.
  std::string reason;
  std::string console;
  std::string address;  // not in the response; the bridge stores the address from `resume` here

  void describe(Fields& f) {
    f.required("state", state);
    if (state == State::exited) {
      f.add("reason", reason).add("console", console);
    } else {
      f.sparse("reason", reason).sparse("console", console);
    }
  }
};

struct ListedTemplate {
  std::string id;
  std::vector<std::string> aliases;
  MachineSize size;
  std::string build_id;
  std::string directory;
  std::optional<Timestamp> built_at;

  void describe(Fields& f) {
    f.required("templateID", id).add("aliases", aliases);
    size.describe(f);
    f.sparse("buildID", build_id).sparse("directory", directory).add("builtAt", built_at);
  }
};

struct ListedTemplates {
  std::vector<ListedTemplate> templates;

  void describe(Fields& f) { f.add("templates", templates); }
};

struct LauncherCapabilities {
  std::vector<std::string> verbs;
  std::vector<std::string> options;

  void describe(Fields& f) { f.add("verbs", verbs).sparse("options", options); }
};

// How the launcher, the API and the agent's REST routes report a failure. The code is an HTTP status.
struct Failure {
  std::int64_t code = 500;
  std::string message;

  void describe(Fields& f) { f.add("code", code).add("message", message); }
};

}  // namespace envd
