// POST /init: the control plane's word after every boot and resume. Repeats and overlaps are normal.
#include "agent/access.hpp"
#include "agent/machine/handlers.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/version.hpp"

namespace envd::agent {
namespace {

struct InitRequest {
  std::optional<Timestamp> timestamp;
  std::optional<std::string> access_token;
  std::optional<StringMap> env_vars;
  std::string default_user;
  std::string default_workdir;

  void describe(Fields& f) {
    f.add(1, "timestamp", timestamp).add(2, "accessToken", access_token).add(3, "envVars", env_vars);
    f.add(4, "defaultUser", default_user).add(5, "defaultWorkdir", default_workdir);
  }
};

Result<> validate(const InitRequest& request) {
  if (request.access_token) {
    TRY_LET(clean, clean_secret(*request.access_token, "accessToken"));
    if (clean != *request.access_token || contains(clean, "\\")) {
      return fail(Code::invalid_argument, "accessToken cannot hold a backslash, or begin or end with a space");
    }
  }
  return request.env_vars ? process::check_environment(*request.env_vars) : Result<>();
}

bool is_authorised(const Call& call, const InitRequest& request) {
  constexpr std::uint32_t host_cid = 2;
  const Agent& agent = call.agent;
  const AccessToken& token = agent.sandbox.token;
  const std::string_view header = call.exchange.request().headers.get("X-Access-Token");
  if (header.empty() && is_own_user(call)) return true;
  if (token.value()) return token.matches(request.access_token.value_or("")) || token.matches(header);
  if (!agent.options.token_sha512.empty()) {
    return secrets_equal(to_hex(sha512(request.access_token.value_or(""))), agent.options.token_sha512);
  }
  const Address& peer = call.exchange.peer().address;
  return agent.is_open() || is_own_user(call) || (peer.kind == Address::Kind::vsock && peer.cid == host_cid);
}

void apply(Agent& agent, InitRequest request) {
  Sandbox& sandbox = agent.sandbox;
  const bool is_stale = request.timestamp && request.timestamp < sandbox.newest_init;
  if (request.access_token || (agent.options.e2b_profile && !is_stale))
    sandbox.token.set(std::move(request.access_token));
  if (is_stale) return;
  if (request.timestamp) sandbox.newest_init = request.timestamp;
  if (request.env_vars) sandbox.init_variables = std::move(*request.env_vars);
  if (!request.default_user.empty()) sandbox.default_user = std::move(request.default_user);
  if (!request.default_workdir.empty()) sandbox.default_workdir = std::move(request.default_workdir);
}

}  // namespace

Task<Result<>> init(Call& call) {
  call.exchange.response_headers().set("X-Envd-Version", protocol_version);
  call.exchange.response_headers().set("Cache-Control", "no-store");
  InitRequest request;
  CO_TRY(co_await call.read_json(request, call.agent.options.limits.init_body));
  CO_TRY(validate(request));
  if (!is_authorised(call, request))
    co_return fail(Code::unauthenticated, "unauthorized access, this caller may not send /init");
  call.exchange.trust();
  apply(call.agent, std::move(request));
  call.exchange.respond(204);
  co_return {};
}

}  // namespace envd::agent
