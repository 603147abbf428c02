#include "bridge/egress/worker/upstream.hpp"

#include "bridge/egress/worker/socks.hpp"
#include "rpc/layered_stream.hpp"

namespace envd::egress {
namespace {

constexpr Duration handshake_time = 30s;

using bridge::TlsTrust;
using Outcome = Result<std::unique_ptr<Stream>>;

Task<Outcome> start_tls(Result<TlsTrust> trust, std::unique_ptr<Stream> stream, std::string name) {
  if (!trust) co_return trust.error().with_context("the roots");
  co_return co_await trust->connect(std::move(stream), std::move(name));
}

Task<Outcome> pass_proxy(std::unique_ptr<Stream> stream, const SocksHop& hop, Certificates& certificates) {
  if (!hop.tls_name.empty()) {
    Result<TlsTrust> trust = hop.ca_certificate.empty() ? certificates.roots() : TlsTrust::from_pem(hop.ca_certificate);
    CO_TRY_LET(encrypted, co_await start_tls(std::move(trust), std::move(stream), hop.tls_name));
    stream = std::move(encrypted);
  }
  const HostAndPort target{hop.host, static_cast<std::uint16_t>(hop.port)};
  CO_TRY(co_await socks_connect(*stream, target, hop.username, hop.password));
  co_return std::move(stream);
}

// `stage` is set to the rule name under which a failure is reported.
Task<Outcome> shake_hands(Fd socket, Upstream upstream, Certificates& certificates, std::string tls_name,
                          std::string& stage) {
  Outcome stream = std::make_unique<Stream>(std::move(socket));
  if (!upstream.input.empty()) stream = std::make_unique<ResumedStream>(std::move(*stream), std::move(upstream.input));
  stage = "egressProxy";
  if (upstream.socks) stream = co_await pass_proxy(std::move(*stream), *upstream.socks, certificates);
  if (!stream || tls_name.empty()) co_return std::move(stream);
  stage = "server";
  co_return co_await start_tls(certificates.roots(), std::move(*stream), std::move(tls_name));
}

}  // namespace

Task<StreamOrProblem> receive_upstream(Channel& bridge, Certificates& certificates, std::string tls_name) {
  Upstream upstream;
  Result<std::vector<Fd>> sockets = co_await bridge.receive(upstream);
  if (!sockets || sockets->empty()) co_return upstream.problem.value_or(Problem{"server", "no connection", 502});

  std::string stage;
  Task<Outcome> handshakes =
      shake_hands(std::move(sockets->front()), std::move(upstream), certificates, tls_name, stage);
  std::optional<Outcome> stream = co_await within(handshake_time, std::move(handshakes));
  if (stream && *stream) co_return std::move(**stream);
  const Problem problem{stage, stream ? stream->error().message : "the handshake timed out", 502};
  co_await report(bridge, problem);
  co_return problem;
}

Task<> report(Channel& bridge, const Problem& problem) {
  const Report message{.problem = problem};
  (void)co_await bridge.send(message);  // a closed channel ends the job
}

}  // namespace envd::egress
