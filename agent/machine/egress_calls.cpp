// POST /egress, /egress/announcements and /egress/accept.
#include "agent/machine/handlers.hpp"
#include "agent/machine/machine.hpp"
#include "agent/machine/saved_tunnel.hpp"
#include "agent/resumable.hpp"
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

// Returns true if the guest has no root certificates and the request brought none. Write failures are only logged: a
// read-only image may have these files built in.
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

struct SavedAnnouncements {
  SavedStream stream;
  std::int64_t announced = 0;
  void describe(Fields& f) { f.add(1, "stream", stream).add(2, "announced", announced); }
};

Task<> announce(Call& call, Egress& egress, Stream& stream, std::int64_t announced) {
  {
    Egress::AnnouncementStream conversation{stream, announced};
    const Resumable resumable(call, [&conversation]() -> Result<SavedAnnouncements> {
      if (!conversation.is_between_messages()) return handover::busy("an outbound connection is being announced");
      TRY_LET(saved, save_stream(conversation.stream));
      return SavedAnnouncements{std::move(saved), conversation.announced};
    });
    co_await egress.announce_on(conversation);
  }
  co_await lingering_close(stream, 1s);
}

Task<> relay_outbound(Call& call, Egress& egress, TunnelStream& tunnel, guest::CapturedConnection& connection,
                      Relay& relay) {
  const Resumable resumable(call, [&] { return SavedTunnel::of(tunnel, connection, relay); });
  Task<> is_over = first_of(egress.until_host_reconnects(), connection.until_abandoned());
  const auto relayed = co_await unless(std::move(is_over), relay_tunnel(tunnel, connection, relay));
  if (relayed && *relayed) connection.end_cleanly();
  if (!relayed) co_await lingering_close(tunnel.inner(), 1s);
  co_await within(time_to_read_the_rest, connection.until_sent());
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
  egress->note_new_stream(call.query.get("keepTunnels") == "true");
  co_await announce(call, *egress, *stream, 0);
  co_return {};
}

Task<Result<>> resume_announcements(Call& call) {
  CO_TRY_LET(saved, resumed_state<SavedAnnouncements>(call));
  const auto stream = adopt_stream(saved.stream, call.agent.connections);
  co_await announce(call, *call.agent.machine->egress, *stream, saved.announced);
  co_return {};
}

Task<Result<>> accept_egress(Call& call) {
  CO_TRY_LET(egress, egress_for(call, tunnel_protocol));
  const auto connection = egress->take(parse_integer<std::int64_t>(call.query.get("id")).value_or(0));
  if (!connection) co_return fail(Code::not_found, "no connection with that id is waiting");
  CO_TRY_LET(stream, co_await call.exchange.upgrade(std::string(tunnel_protocol)));
  TunnelStream tunnel(std::move(stream));
  Relay relay;
  co_await relay_outbound(call, *egress, tunnel, *connection, relay);
  co_return {};
}

Task<Result<>> resume_egress(Call& call) {
  CO_TRY_LET(saved, resumed_state<SavedTunnel>(call));
  const auto tunnel = saved.adopt_tunnel(call.agent.connections);
  guest::CapturedConnection connection(handover::take(saved.socket));
  Relay relay(std::exchange(saved.relay, {}));
  co_await relay_outbound(call, *call.agent.machine->egress, *tunnel, connection, relay);
  co_return {};
}

}  // namespace envd::agent
