#include "bridge/api/requests.hpp"

#include "bridge/api/dialects/cubesandbox.hpp"
#include "bridge/api/dialects/seacloud.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {
namespace {

// The lifecycle fields of a create, in E2B's spelling.
struct Lifecycle {
  struct AutoResume {
    bool enabled = false;

    void describe(Fields& f) { f.add("enabled", enabled); }
  };

  AutoResume auto_resume;
  std::int64_t paused_retention = 0;

  void describe(Fields& f) {
    f.add("autoResume", auto_resume).add("pausedRetentionSeconds", paused_retention).validated(*this);
  }
  void validate(JsonObject& source) const { check_seconds(source, "pausedRetentionSeconds", paused_retention); }
};

void read_lifecycle(JsonObject& body, SandboxRecord& record) {
  Lifecycle given;
  body.read(given);
  record.access.auto_resume = given.auto_resume.enabled;
  record.policy.paused_retention = given.paused_retention;
  cubesandbox::read_lifecycle(body, record);
}

// Public traffic is off if either place turns it off. For the other fields, `inner` wins.
Access merge_inbound(const InboundSettings& outer, const InboundSettings& inner) {
  return {.public_traffic = inner.public_traffic.value_or(true) && outer.public_traffic.value_or(true),
          .masked_host = inner.masked_host.value_or(outer.masked_host.value_or("")),
          .https_ports = inner.https.ports().value_or(outer.https.ports().value_or(Ports()))};
}

}  // namespace

Result<> finish(const JsonObject& body) {
  TRY(body.status());
  if (const auto name = body.first_unread()) return fail(Code::unimplemented, "this bridge does not support {}", *name);
  return {};
}

Timeout to_timeout(std::int64_t seconds, Dialect dialect) { return {seconds, dialect == Dialect::cubesandbox}; }

std::optional<Timeout> optional_timeout(const TimeoutBody& given, Dialect dialect) {
  if (given.seconds.value_or(0) == 0) return std::nullopt;
  return to_timeout(*given.seconds, dialect);
}

Timeout initial_timeout(const TimeoutBody& given, Dialect dialect) {
  return optional_timeout(given, dialect)
      .value_or(dialect == Dialect::cubesandbox ? cubesandbox::default_timeout : Timeout());
}

Task<Result<>> check_memory_option(Call& call, std::string_view name, bool keep_memory) {
  if (keep_memory) co_return {};
  const bool is_offered = co_await call.services.machines.can_drop_memory();
  if (!is_offered)
    co_return fail(Code::unimplemented, "{} is false, but the launcher does not support a cold boot", name);
  co_return {};
}

Result<> check_supported(const InboundSettings& inbound) {
  if (inbound.exposes_loopback != false) return {};
  return fail(Code::unimplemented,
              "exposeLocalhostPorts is false, but this bridge does not support hiding loopback ports");
}

Result<Registration> read_registration(JsonObject& body) {
  RegistrationBody given;
  body.read(given);
  if (const auto name = body.first_unread()) body.reject(*name, "is not a field of a registration");
  TRY(body.status());
  TRY(Address::parse(given.address));

  const SandboxBody& sandbox = given.sandbox;
  TRY_LET(mounts, to_mount_request(sandbox));
  if (sandbox.metadata && !mounts.folders) mounts.folders.emplace();  // metadata is replaced as a whole
  request::Register request{.address = given.address,
                            .access_token = given.access_token.value_or(""),
                            .previous_token = given.previous_token.value_or(""),
                            .template_id = sandbox.template_id,
                            .settings = sandbox.settings,
                            .metadata = sandbox.metadata,
                            .public_traffic = given.public_traffic,
                            .https_ports = given.network ? given.network->ports() : std::nullopt,
                            .idle_timeout = sandbox.idle_timeout,
                            .timeout = optional_timeout(sandbox.timeout, Dialect::e2b),  // this call has no dialects
                            .reset_connections = given.reset_connections,
                            .network_isolated = given.network_isolated};
  return Registration{std::move(request), from_millis(given.ready_timeout_ms), std::move(mounts)};
}

Result<Creation> read_creation(JsonObject& body, Dialect dialect) {
  CreateBody given;
  body.read(given);
  const SandboxBody& sandbox = given.sandbox;
  const InboundSettings network = given.network.value_or(InboundSettings());
  TRY(check_supported(network));
  TRY(check_supported(given.inbound));

  SandboxRecord record{.access = merge_inbound(given.inbound, network),
                       .template_id = sandbox.template_id,
                       .metadata = sandbox.metadata.value_or(StringMap()),
                       .settings = sandbox.settings,
                       .size = {given.cpu_count, given.memory_mb},
                       .policy = {.idle_timeout = sandbox.idle_timeout.value_or(0), .auto_pause = given.auto_pause}};
  if (dialect == Dialect::seacloud) {
    seacloud::read_lifecycle(body, record);
  } else {
    read_lifecycle(body, record);
  }
  Policy& policy = record.policy;
  policy.auto_pause_memory = !policy.auto_pause || given.auto_pause_memory.value_or(true);
  if (!policy.auto_pause_memory && record.access.auto_resume) {
    body.reject("autoPauseMemory", "cannot be false with autoResume: traffic cannot wake a sandbox that has no memory");
  }
  const Timeout timeout = initial_timeout(sandbox.timeout, dialect);
  if (timeout.idle && policy.idle_timeout > 0)
    body.reject("idleTimeout", "cannot go with timeout, which is also idle time in this dialect");
  TRY(body.status());

  TRY_LET(mounts, to_mount_request(sandbox));
  return Creation{std::move(record), timeout, std::move(mounts)};
}

}  // namespace envd::bridge
