#include "bridge/egress/worker/interceptor.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "bridge/egress/worker/body.hpp"
#include "bridge/egress/worker/preamble.hpp"
#include "rpc/http/client.hpp"
#include "rpc/http/relaying.hpp"
#include "rpc/http/server.hpp"
#include "rpc/tunnel.hpp"

namespace envd::egress {
namespace {

constexpr std::size_t largest_transformed_body = 1 << 20;
constexpr Duration handshake_time = 30s;

// Only WebSocket upgrades are forwarded, since another protocol could carry requests that bypass the rules.
bool asks_for_websocket(const http::Exchange& exchange) {
  const http::RequestHead& request = exchange.request();
  return request.version == 11 && request.method == "GET" && exchange.body_size() == 0U &&
         request.headers.has_token("Connection", "Upgrade") &&
         equals_ignoring_case(request.headers.get("Upgrade"), "websocket");
}

http::RequestHead head_for_server(const http::Exchange& exchange, const Ruling& ruling) {
  const http::RequestHead& request = exchange.request();
  http::RequestHead head{request.method, request.target, http::end_to_end(request.headers)};
  for (const Setting& setting : ruling.headers) {
    head.headers.remove(setting.name);
    if (setting.only_if.empty() || request.headers.get(setting.name) == setting.only_if) {
      head.headers.add(setting.name, setting.value);
    }
  }
  if (asks_for_websocket(exchange)) {
    head.headers.add("Connection", "Upgrade");
    head.headers.add("Upgrade", "websocket");
  }
  return head;
}

// Redacts response headers that contain a secret. `hidden` gets the name of one that was redacted.
http::Headers headers_for_guest(const http::Headers& answer, const Ruling& ruling, std::string& hidden) {
  http::Headers headers;
  for (const auto& [name, value] : http::end_to_end(answer)) {
    const auto is_in_it = [&text = value](const std::string& secret) { return contains(text, secret); };
    // Content-Type is exempt: a rule may set Accept, and the response then has the same value.
    const bool hides = !equals_ignoring_case(name, "Content-Type") && std::ranges::any_of(ruling.secrets, is_in_it);
    if (hides) hidden = name;
    headers.add(name, hides ? redacted : value);
  }
  return headers;
}

// Returns nullopt if the body should be forwarded unchanged.
Task<Result<std::optional<std::string>>> transform_body(http::Exchange& exchange, const Ruling& ruling) {
  const http::Headers& headers = exchange.request().headers;
  const std::string type = http::media_type(headers.get("Content-Type"));
  const bool is_json = !ruling.json.empty() && (type == "application/json" || type.ends_with("+json"));
  const bool is_form = !ruling.form.empty() && type == "application/x-www-form-urlencoded";
  const bool has_body = exchange.body_size() != 0U || (is_form && exchange.request().method == "POST");
  if ((!is_json && !is_form) || !has_body) co_return std::nullopt;
  if (!equals_ignoring_case(headers.find("Content-Encoding").value_or("identity"), "identity")) {
    co_return fail(Code::invalid_argument, "the body is compressed, so it cannot be changed").with_status(415);
  }
  CO_TRY_LET(body, co_await exchange.read_whole_body(largest_transformed_body));
  CO_TRY_LET(changed, is_json ? set_json_members(body, ruling.json) : set_form_fields(body, ruling.form));
  co_return std::move(changed);
}

void respond_with(http::Exchange& exchange, const Problem& problem) {
  exchange.response_headers().set("X-Envd-Egress-Rule", problem.rule);
  exchange.respond(problem.status, "text/plain; charset=utf-8",
                   fmt::format("envd egress: {} ({})\n", problem.reason, problem.rule));
}

class Interceptor {
 public:
  Interceptor(std::string tls_name, Channel& bridge, Certificates& certificates)
      : tls_name_(std::move(tls_name)), bridge_(bridge), certificates_(certificates) {}

  Task<> run(std::unique_ptr<Stream> guest) {
    const http::ServerLimits limits{.head_size = largest_preamble, .half_close_time = 30s};
    http::Server server(limits, [this](http::Exchange& exchange) { return serve(exchange); });
    co_await unless(hang_up_.next(), server.serve_one(std::move(guest)));
  }

 private:
  Task<> serve(http::Exchange& exchange) {
    exchange.trust();
    const http::RequestHead& request = exchange.request();
    const Report question{
        .request = HttpRequest{request.method, std::string(request.path()), std::string(request.headers.get("Host"))}};
    Ruling ruling;
    const auto ruled = co_await bridge_.ask(question, ruling);
    if (!ruled) co_return co_await hang_up();
    if (ruling.problem) co_return respond_with(exchange, *ruling.problem);

    const Result<std::optional<std::string>> body = co_await transform_body(exchange, ruling);
    if (!body) {
      const Problem problem{"transform.body", body.error().message, std::max(body.error().status, 400)};
      co_await report(bridge_, problem);
      co_return respond_with(exchange, problem);
    }
    const bool is_reused = server_ && server_->reusable();
    if (!is_reused) {
      const std::optional<Problem> problem = co_await connect();
      if (problem) co_return respond_with(exchange, *problem);
    }

    server_->begin(head_for_server(exchange, ruling), *body ? (*body)->size() : exchange.body_size());
    const Result<> relayed = co_await first_of(send_body(exchange, *body), relay_answer(exchange, ruling));
    if (relayed) co_return;
    // The server closed a keep-alive connection just as it was reused. Close the guest's too: clients handle that race.
    if (is_reused) co_return co_await hang_up();
    const Problem problem{"server", relayed.error().message, 502};
    co_await report(bridge_, problem);
    respond_with(exchange, problem);
  }

  Task<> hang_up() {
    hang_up_.notify();
    co_await forever();
  }

  Task<std::optional<Problem>> connect() {
    server_.reset();
    const Report request{.wants_upstream = true};
    (void)co_await bridge_.send(request);
    StreamOrProblem upstream = co_await receive_upstream(bridge_, certificates_, tls_name_);
    if (auto* problem = std::get_if<Problem>(&upstream)) co_return std::move(*problem);
    server_ = std::make_unique<http::Client>(std::move(std::get<std::unique_ptr<Stream>>(upstream)));
    co_return std::nullopt;
  }

  // Returns only if reading the guest's body fails. A server that stops reading may still send a response.
  Task<Result<>> send_body(http::Exchange& exchange, const std::optional<std::string>& changed) {
    Result<bool> sent = true;
    std::uint64_t size = 0;
    if (changed) {
      server_->queue(*changed);
    } else {
      sent = co_await http::pump(exchange, *server_, size);
    }
    if (sent) {
      if (*sent) (void)co_await server_->finish();
      co_await forever();
    }
    exchange.respond_error(sent.error());
    co_return {};
  }

  // Fails only before the response has begun. If the server aborts later, the guest's response is aborted too.
  Task<Result<>> relay_answer(http::Exchange& exchange, const Ruling& ruling) {
    CO_TRY_LET(head, co_await server_->read_head());
    if (head.status == 101 && !asks_for_websocket(exchange)) {
      server_->wire().release();
      co_return fail(Code::unavailable, "it switched protocols unasked");
    }
    std::string hidden;
    exchange.response_headers() = headers_for_guest(head.headers, ruling, hidden);
    if (!hidden.empty()) {
      const Problem problem{"redaction", fmt::format("the answer's {} had a value of the rule's in it", hidden), 403};
      co_await report(bridge_, problem);
    }
    if (head.status == 101) {
      const std::unique_ptr<Stream> server = server_->wire().release();
      const auto guest = co_await exchange.http1()->upgrade("websocket");
      if (guest) (void)co_await relay(**guest, *server);
      co_return {};
    }
    std::optional<std::uint64_t> length = server_->body_size();
    if (exchange.request().method == "HEAD") length = parse_integer<std::uint64_t>(head.headers.get("Content-Length"));
    exchange.begin(head.status, length);
    std::uint64_t size = 0;
    const Result<bool> sent = co_await http::pump(*server_, exchange, size);
    if (sent && *sent) exchange.finish();
    co_return {};
  }

  std::string tls_name_;
  Channel& bridge_;
  Certificates& certificates_;
  std::unique_ptr<http::Client> server_;
  Event hang_up_;
};

}  // namespace

Task<> intercept(std::unique_ptr<Stream> guest, Plan plan, Channel& bridge, Certificates& certificates) {
  const bool is_tls = !plan.identity.empty();
  if (is_tls) {
    const Result<bridge::TlsIdentity> identity = certificates.identity(std::exchange(plan.identity, {}));
    if (!identity) co_return;
    auto decrypted = co_await within(handshake_time, identity->accept_now(std::move(guest)));
    if (!decrypted || !*decrypted) {
      const std::string reason = decrypted ? decrypted->error().message : "it took too long";
      const Problem problem{"trust", "the program did not finish TLS with this host's CA: " + reason};
      co_return co_await report(bridge, problem);
    }
    guest = std::move(**decrypted);
  }
  Interceptor interceptor(is_tls ? plan.host : "", bridge, certificates);
  co_await interceptor.run(std::move(guest));
}

}  // namespace envd::egress
