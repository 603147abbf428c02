// POST /egress and the two streams below it.
#include "agent/machine/handlers.hpp"
#include "agent/machine/machine.hpp"
#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "guest/capture/routing.hpp"
#include "guest/trust.hpp"
#include "rpc/tunnel.hpp"

namespace envd::agent {
namespace {

constexpr std::size_t largest_setup = 4 << 20;
constexpr Duration time_to_read_the_rest = 30s;

// Gives whether the guest has no roots, and none came. One whose files are read-only may have all of this built in.
bool set_up_files(const std::string& certificate, const std::optional<std::string>& roots) {
  if (!roots && !guest::has_roots()) return true;
  Result<> written = guest::write_resolver_settings();
  if (!written) log::warn("names may not resolve", {{"error", written.error().message}});
  written = guest::install_certificates(certificate, "envd-egress", roots.value_or(""));
  if (!written) log::warn("the host's CA may not be trusted", {{"error", written.error().message}});
  return false;
}

Result<Egress*> egress_for(Call& call, std::string_view protocol) {
  TRY_LET(machine, machine_for(call.agent, "/egress"));
  if (!machine->egress) return fail(Code::failed_precondition, "POST /egress must come first").with_status(409);
  TRY(require_upgrade(call, protocol));
  return machine->egress.get();
}

}  // namespace

Task<Result<>> set_up_egress(Call& call) {
  CO_TRY_LET(machine, machine_for(call.agent, "/egress"));
  EgressSetup setup;
  CO_TRY(co_await call.read_json(setup, largest_setup));
  const Result<std::string> certificate = guest::clean_pem(setup.ca_certificate);
  if (!certificate) co_return certificate.error().with_context("caCertificate");

  if (!machine->egress) {
    if (guest::has_default_route()) co_return fail(Code::unimplemented, "the guest has a default route of its own");
    auto capture = guest::Capture::start();
    if (!capture) {
      co_return capture.error()
          .with_context("the guest's kernel cannot capture traffic")
          .with_code(Code::unimplemented);
    }
    machine->egress = std::make_unique<Egress>(std::move(*capture));
    call.agent.sandbox.image_variables.merge(guest::trust_variables());
  }
  EgressReadiness readiness{.has_network_device = guest::has_network_device()};
  if (machine->egress->trusted_certificate != *certificate) {
    auto job = [pem = *certificate, roots = std::move(setup.roots)] { return set_up_files(pem, roots); };
    readiness.needs_roots = co_await blocking(job, Lane::own_thread);
    if (!readiness.needs_roots) machine->egress->trusted_certificate = *certificate;
  }
  call.respond_json(readiness);
  co_return {};
}

Task<Result<>> announce_egress(Call& call) {
  CO_TRY_LET(egress, egress_for(call, egress_protocol));
  CO_TRY_LET(stream, co_await call.exchange.upgrade(std::string(egress_protocol)));
  co_await egress->announce_on(*stream);
  co_await close_gently(*stream, 1s);
  co_return {};
}

Task<Result<>> accept_egress(Call& call) {
  CO_TRY_LET(egress, egress_for(call, tunnel_protocol));
  const auto connection = egress->take(parse_integer<std::int64_t>(call.query.get("id")).value_or(0));
  if (!connection) co_return fail(Code::not_found, "no connection with that id is waiting");
  CO_TRY_LET(stream, co_await call.exchange.upgrade(std::string(tunnel_protocol)));
  TunnelStream tunnel(std::move(stream));
  Task<> is_over = first_of(egress->until_host_returns(), connection->until_abandoned());
  const auto relayed = co_await unless(std::move(is_over), relay_tunnel(tunnel, *connection));
  if (relayed && *relayed) connection->end_cleanly();
  if (!relayed) co_await close_gently(tunnel.inner(), 1s);
  co_await within(time_to_read_the_rest, connection->until_sent());
  co_return {};
}

}  // namespace envd::agent
