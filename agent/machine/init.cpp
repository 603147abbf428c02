// POST /init, which the control plane sends after every boot and resume. Repeated and concurrent calls are normal.
#include "agent/access.hpp"
#include "agent/machine/handlers.hpp"
#include "agent/machine/machine.hpp"
#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "guest/clock.hpp"
#include "guest/hosts.hpp"
#include "guest/trust.hpp"

namespace envd::agent {
namespace {

struct VolumeMount : guest::Volume {
  void describe(Fields& f) { f.add(1, "nfs_target", source).add(2, "path", path); }
};

struct InitRequest {
  std::optional<Timestamp> timestamp;
  std::optional<std::string> access_token;
  std::optional<StringMap> env_vars;
  std::string default_user;
  std::string default_workdir;
  std::string entropy;
  std::string hyperloop_ip;
  std::string ca_bundle;
  std::vector<VolumeMount> volume_mounts;
  std::string lifecycle_id;
  std::string hostname;

  void describe(Fields& f) {
    f.add(1, "timestamp", timestamp).add(2, "accessToken", access_token).add(3, "envVars", env_vars);
    f.add(4, "defaultUser", default_user).add(5, "defaultWorkdir", default_workdir).bytes(6, "entropy", entropy);
    f.add(7, "hyperloopIP", hyperloop_ip).add(8, "caBundle", ca_bundle);
    f.add(9, "volumeMounts", volume_mounts).add(10, "lifecycleID", lifecycle_id).add(11, "hostname", hostname);
  }
};

Result<> validate(const InitRequest& request) {
  if (request.access_token) {
    TRY_LET(clean, clean_secret(*request.access_token, "accessToken"));
    if (clean != *request.access_token || contains(clean, "\\")) {
      return fail(Code::invalid_argument, "accessToken cannot hold a backslash, or begin or end with a space");
    }
  }
  if (!request.hostname.empty() && !guest::is_hostname(request.hostname)) {
    return fail(Code::invalid_argument, "hostname must be at most 64 letters, digits, hyphens and dots");
  }
  if (!request.env_vars) return {};
  // A variable too long for execve would make every later command fail.
  const std::size_t longest = 32 * static_cast<std::size_t>(::getpagesize()) - 2;
  for (const auto& [name, value] : *request.env_vars) {
    if (name.size() + value.size() <= longest) continue;
    return fail(Code::invalid_argument, "envVars: '{}' is longer than the {} bytes that Linux takes in one variable",
                excerpt(name), longest);
  }
  return process::check_environment(*request.env_vars);
}

Result<Provisions> to_provisions(Agent& agent, const InitRequest& request) {
  Provisions provisions{.events_ip = std::string(trim(request.hyperloop_ip)),
                        .lifecycle = request.lifecycle_id,
                        .hostname = request.hostname};
  if (!provisions.events_ip.empty()) {
    TRY(machine_for(agent, "hyperloopIP"));
    if (!is_ip_address(provisions.events_ip)) return fail(Code::invalid_argument, "hyperloopIP is not an IP address");
  }
  if (!request.ca_bundle.empty()) {
    TRY(machine_for(agent, "caBundle"));
    auto pem = guest::clean_pem(request.ca_bundle);
    if (!pem) return pem.error().with_context("caBundle");
    provisions.certificates = std::move(*pem);
  }
  for (const guest::Volume& volume : request.volume_mounts) {
    TRY(machine_for(agent, "volumeMounts"));
    if (const auto options = guest::nfs_options(volume); !options) return options.error().with_context("volumeMounts");
    provisions.volumes.push_back(volume);
  }
  return provisions;
}

bool has_hash(const InitRequest& request, std::string_view hash) {
  return secrets_equal(to_hex(sha512(request.access_token.value_or(""))), to_lower(hash));
}

// Whether the caller can be authenticated without the metadata service.
bool is_authenticated_locally(const Call& call, const InitRequest& request) {
  constexpr std::uint32_t host_cid = 2;
  const Agent& agent = call.agent;
  const AccessToken& token = agent.sandbox.token;
  const std::string_view header = call.exchange.request().headers.get("X-Access-Token");
  if (header.empty() && is_own_user(call)) return true;
  if (token.value()) return token.matches(request.access_token.value_or("")) || token.matches(header);
  if (!agent.options.token_sha512.empty()) return has_hash(request, agent.options.token_sha512);
  const Address& peer = call.exchange.peer().address;
  return is_own_user(call) || (peer.kind == Address::Kind::vsock && peer.cid == host_cid);
}

// Returns the metadata if its token hash was what authenticated the caller.
Task<Result<std::optional<guest::Metadata>>> authorise(Call& call, const InitRequest& request, Identity* identity) {
  const std::optional<guest::Metadata> none;
  if (is_authenticated_locally(call, request)) co_return none;
  bool expects_a_token = !call.agent.options.token_sha512.empty();
  if (identity) {
    auto metadata = co_await identity->look_up();
    if (metadata && !metadata->token_sha512.empty()) {
      if (has_hash(request, metadata->token_sha512)) co_return std::optional(std::move(*metadata));
      expects_a_token = true;
    }
    if (is_authenticated_locally(call, request)) co_return none;  // an earlier /init has set the token meanwhile
  }
  if (call.agent.is_open() && !expects_a_token) co_return none;
  co_return fail(Code::unauthenticated, "unauthorized access, this caller may not send /init");
}

void apply_settings(Sandbox& sandbox, InitRequest request, std::string_view events_ip) {
  if (request.timestamp) sandbox.newest_init = request.timestamp;
  if (request.env_vars) sandbox.init_variables = std::move(*request.env_vars);
  if (!request.default_user.empty()) sandbox.default_user = std::move(request.default_user);
  if (!request.default_workdir.empty()) sandbox.default_workdir = std::move(request.default_workdir);
  if (!events_ip.empty()) {
    sandbox.internal_variables["E2B_EVENTS_ADDRESS"] =
        contains(events_ip, ":") ? fmt::format("http://[{}]", events_ip) : fmt::format("http://{}", events_ip);
  }
}

void set_clock(Timestamp host) {
  // Not fatal: a sandbox with a wrong clock is still usable, and under gVisor the clock cannot be set.
  const Result<> set = guest::correct_clock(host);
  if (!set) log::warn("cannot set the clock", {{"error", set.error().message}});
}

}  // namespace

Task<Result<>> init(Call& call) {
  Agent& agent = call.agent;
  Machine* const machine = agent.machine.get();
  Identity* const identity = machine ? machine->identity() : nullptr;
  call.exchange.response_headers().set("X-Envd-Version", protocol_version);
  forbid_caching(call);
  InitRequest request;
  CO_TRY(co_await call.read_json(request, agent.options.limits.init_body));
  CO_TRY(validate(request));
  CO_TRY_LET(metadata, co_await authorise(call, request, identity));
  call.exchange.trust();
  CO_TRY_LET(provisions, to_provisions(agent, request));

  // There is no co_await from here to the save, so each call's settings apply atomically, in order of arrival.
  const bool is_stale = request.timestamp && request.timestamp < agent.sandbox.newest_init;
  if (machine && !request.entropy.empty()) CO_TRY(guest::reseed_kernel(request.entropy));
  // E2B makes sandboxes with no token from snapshots that had one.
  const bool may_clear_token = agent.options.e2b_profile && metadata && !is_stale;
  // A clone of a template or a snapshot gets a new token, and must not report its source's commands as its own.
  if (request.access_token && agent.sandbox.token.value() && !agent.sandbox.token.matches(*request.access_token))
    agent.commands.journal = {};
  if (request.access_token || may_clear_token) agent.sandbox.token.set(request.access_token);
  if (is_stale) {
    provisions = {};
  } else {
    if (machine && request.timestamp) set_clock(*request.timestamp);
    apply_settings(agent.sandbox, std::move(request), provisions.events_ip);
  }
  abandon_parked_connections(agent);  // the bridge reattaches before /init, so these are from a clone or a pause
  if (metadata) identity->adopt(*metadata);
  if (identity && !metadata) identity->refresh();
  if (machine) {
    machine->save();
    CO_TRY(co_await machine->wake(std::move(provisions)));
  }
  call.exchange.respond(204);
  co_return {};
}

}  // namespace envd::agent
