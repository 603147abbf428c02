#include "agent/access.hpp"

#include "base/base64.hpp"
#include "base/text.hpp"
#include "rpc/signature.hpp"

namespace envd::agent {
namespace {

Result<> check_signature(const Call& call) {
  TRY_LET(signed_url, SignedUrl::parse(call.exchange.request().method, call.query));
  if (signed_url.signature.empty()) return fail(Code::unauthenticated, "missing signature query parameter");
  if (!signed_url.was_signed_with(*call.agent.sandbox.token.value())) {
    return fail(Code::unauthenticated, "invalid signature");
  }
  if (signed_url.has_expired()) return fail(Code::unauthenticated, "signature is already expired");
  return {};
}

}  // namespace

bool is_own_user(const Call& call) {
  const Peer& peer = call.exchange.peer();
  if (peer.address.kind != Address::Kind::unix_socket || peer.uid != ::geteuid()) return false;
  // A proxy that runs as this user must not pass that privilege on to its clients.
  for (const std::string_view header : {"Via", "Forwarded", "X-Forwarded-For"}) {
    if (call.exchange.request().headers.find(header)) return false;
  }
  return !call.agent.commands.is_confined(peer.pid);
}

Result<> refuse_web_pages(const Call& call) {
  if (call.entrance.is_trusted || !call.agent.is_open() || call.agent.options.e2b_profile) return {};
  const http::Headers& headers = call.exchange.request().headers;
  const std::string_view host = http::host_without_port(headers.get("Host"));
  const bool is_local = host.empty() || equals_ignoring_case(host, "localhost") || is_ip_address(host);
  if (is_local && !headers.find("Origin")) return {};
  return fail(
      Code::permission_denied,
      "with no access token, requests with an Origin, or a Host that is not localhost or an IP address, are refused");
}

Result<AuthMethod> admit(const Call& call, Access access) {
  if (access == Access::anyone) return AuthMethod::none;
  if (call.agent.is_open() || call.entrance.is_trusted) return AuthMethod::token;
  const AccessToken& token = call.agent.sandbox.token;
  const std::string_view offered = call.exchange.request().headers.get("X-Access-Token");
  if (token.matches(offered)) return AuthMethod::token;
  if (offered.empty() && is_own_user(call)) return AuthMethod::own_user;

  if (!token.value())
    return fail(Code::unauthenticated, "unauthorized access, no access token has been set by /init yet");
  if (access != Access::token_or_signature) {
    return fail(Code::unauthenticated, "unauthorized access, X-Access-Token is {}",
                offered.empty() ? "missing" : "wrong");
  }
  if (!offered.empty()) return fail(Code::unauthenticated, "access token present in header but does not match");
  TRY(check_signature(call));
  return AuthMethod::token;
}

Result<std::optional<User>> basic_user(const Call& call) {
  if (call.entrance.is_trusted) return std::optional<User>();
  const auto [scheme, credentials] = cut(call.exchange.request().headers.get("Authorization"), ' ');
  const auto decoded = equals_ignoring_case(scheme, "Basic") ? from_base64(trim(credentials)) : std::nullopt;
  if (!decoded || cut(*decoded, ':').first.empty()) return std::optional<User>();
  TRY_LET(user, call.agent.sandbox.find_user(cut(*decoded, ':').first));
  return std::optional(std::move(user));
}

}  // namespace envd::agent
