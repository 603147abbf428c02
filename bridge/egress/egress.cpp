#include "bridge/egress/egress.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include "bridge/egress/route.hpp"
#include "bridge/tls/tls.hpp"

namespace envd::egress {
namespace {

// Divides RLIMIT_NOFILE: a job holds up to four descriptors, and all jobs together get half of the limit.
constexpr std::size_t limit_per_job = 8;

Result<bridge::Authority> open_authority(const std::string& directory) {
  const std::string path = directory + "/egress-ca.pem";
  Result<std::string> pem =
      directory.empty() ? bridge::Authority::generate() : read_or_create(path, bridge::Authority::generate);
  TRY(pem);
  Result<bridge::Authority> authority = bridge::Authority::from_pem(*pem);
  if (!authority) return authority.error().with_context(path);
  return authority;
}

// Keeps only the certificates, since guests receive the result and the operator's file may also hold a private key.
Result<std::string> read_roots(const std::string& path) {
  constexpr std::string_view first_line = "-----BEGIN CERTIFICATE-----";
  constexpr std::string_view last_line = "-----END CERTIFICATE-----";
  TRY_LET(text, read_file(path));
  std::string roots;
  for (std::size_t begin = 0, end = 0; (begin = text.find(first_line, end)) != std::string::npos;) {
    end = text.find(last_line, begin);
    if (end != std::string::npos) roots.append(text, begin, end - begin).append(last_line).append("\n");
  }
  if (roots.empty()) return fail(Code::invalid_argument, "'{}' holds no PEM certificate", path);
  return roots;
}

}  // namespace

Result<std::unique_ptr<Egress>> Egress::open(Options options, const std::string& directory) {
  auto egress = std::make_unique<Egress>();
  HostContext& host = egress->host_;
  host.options = std::move(options);
  host.roots_file = bridge::TlsTrust::system_file();
  Result<std::string> roots = read_roots(host.roots_file);
  if (!roots) return roots.error().with_context("--egress needs roots, from the system or SSL_CERT_FILE");
  TRY_LET(authority, open_authority(directory));
  host.trust = {authority.certificate(), std::move(*roots)};
  host.authority = std::move(authority);

  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  host.max_jobs = descriptors.rlim_cur / limit_per_job;
  return egress;
}

void Egress::added(const bridge::EndpointPtr& endpoint) { gateways_.try_emplace(endpoint->id(), host_, endpoint); }

void Egress::set_suspended(bool is_suspended) {
  host_.is_suspended = is_suspended;
  host_.suspension_changed.notify();
}

std::vector<std::string> Egress::sandboxes_with_connections() const {
  std::vector<std::string> ids;
  for (const auto& [id, gateway] : gateways_) {
    if (gateway.has_suspended_work()) ids.push_back(id);
  }
  return ids;
}

std::vector<Refusal> Egress::refusals_of(const std::string& sandbox_id) const {
  const auto found = gateways_.find(sandbox_id);
  return found == gateways_.end() ? std::vector<Refusal>() : found->second.refusals();
}

Task<Result<>> Egress::check_servers(Policy policy) const {
  for (const Ipv4 server : policy.dns_servers.value_or(std::vector<Ipv4>())) {
    CO_TRY(check_dns_server(host_.options, server));
  }
  if (host_.options.proxy_resolves && !policy.is_open() && !policy.is_closed()) {
    co_return fail(Code::unimplemented,
                   "denyOut must be all addresses or none, since this host's proxy resolves names");
  }
  if (!policy.proxy) co_return {};
  const Result<std::string> place = co_await locate_server(host_.options, policy.proxy->address);
  if (!place) co_return fail(Code::invalid_argument, "egressProxy.address: {}", place.error().message);
  co_return {};
}

}  // namespace envd::egress
