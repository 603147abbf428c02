// A hostile guest's bytes at the bridge: its answer to one request, and what the client gets of it.
#include "base/text.hpp"
#include "bridge/proxy/forward.hpp"
#include "rpc/http/http1_exchange.hpp"
#include "scripted_stream.hpp"

namespace envd::fuzz {
namespace {

constexpr std::array<std::string_view, 4> client_requests{
    "GET / HTTP/1.1\r\nHost: h\r\n\r\n", "HEAD / HTTP/1.1\r\nHost: h\r\n\r\n",
    "POST / HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi",
    "GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nearly"};

struct Answer {
  std::optional<http::ResponseHead> head;
  std::optional<std::string> body;  // if it is whole
  std::string rest;
};

Task<Answer> read_answer(std::string_view bytes, std::string_view method) {
  auto stream = std::make_unique<ScriptedStream>(bytes, Arrival::whole);
  const ScriptedStream& source = *stream;
  http::Client client(std::move(stream));
  const http::RequestHead request{std::string(method), "/"};
  client.begin(request, 0);
  Answer answer;
  auto head = co_await client.read_head();
  if (!head) co_return answer;
  answer.head = std::move(*head);
  auto body = co_await client.read_whole_body(-1);
  if (body) answer.body = std::move(*body);
  answer.rest = client.wire().in.release().append(source.unread());
  co_return answer;
}

// The Guest has no address, and with its one-hour timeout it never dials.
Task<> relay_from(http::Exchange& exchange, std::string_view input, Arrival arrival, bridge::RoutedBy routed_by) {
  const auto guest = std::make_shared<bridge::Guest>(Address{.kind = Address::Kind::unix_socket}, 1h);
  guest->retire();
  bridge::Link link(guest, std::make_unique<http::Client>(std::make_unique<ScriptedStream>(input, arrival)));
  http::RequestHead head = exchange.request();
  head.headers.remove("Content-Length");
  const Result<> outcome = co_await bridge::forward(exchange, std::move(head), routed_by, *guest, link);
  if (!outcome) exchange.respond_error(outcome.error().with_status(502));
}

Task<std::string> bytes_for_client(std::string_view request, std::string_view input, Arrival arrival,
                                   bridge::RoutedBy routed_by) {
  auto stream = std::make_unique<ScriptedStream>(request, Arrival::whole);
  const auto output = stream->written;
  http::Wire wire(std::move(stream));
  auto head = co_await wire.in.read_request(1024);
  const Peer peer;
  http::Http1Exchange exchange(wire, peer, std::move(*head));
  co_await relay_from(exchange, input, arrival, routed_by);
  if (wire.stream) static_cast<void>(co_await wire.out.flush());
  co_return *output;
}

void check_origin_is_safe(const http::Headers& headers, bridge::RoutedBy routed_by) {
  REQUIRE(!headers.find("Clear-Site-Data"));
  if (routed_by == bridge::RoutedBy::host) return;
  REQUIRE(!headers.find("Set-Cookie") && !headers.find("Service-Worker-Allowed"));
  REQUIRE(headers.has_token("Content-Security-Policy", "sandbox"));
}

// The first byte chooses the request, how it was routed, and how the answer arrives.
Task<> check_relayed(std::string_view input) {
  if (input.empty()) co_return;
  const std::string_view request = client_requests[input[0] & 3];
  const auto routed_by = input[0] & 4 ? bridge::RoutedBy::path : bridge::RoutedBy::host;
  const Arrival arrival = input[0] & 8 ? Arrival::in_pieces : Arrival::whole;
  const std::string_view method = cut(request, ' ').first;
  input.remove_prefix(1);

  const std::string output = co_await bytes_for_client(request, input, arrival, routed_by);
  const Answer sent = co_await read_answer(input, method);
  const Answer got = co_await read_answer(output, method);
  REQUIRE(got.head);
  const bool may_upgrade = sent.head && contains(request, "Upgrade") && !sent.head->headers.joined("Upgrade").empty();
  if (!sent.head || (sent.head->status == 101 && !may_upgrade)) {
    REQUIRE(got.head->status == 502);
    co_return;
  }
  REQUIRE(got.head->status == sent.head->status);
  check_origin_is_safe(got.head->headers, routed_by);
  // Nothing follows the answer that the client could take for the next one.
  if (got.body) REQUIRE_SAME(got.rest, got.head->status == 101 ? sent.rest : "");
  // A cut answer never looks whole, except in HTTP/1.0, where the server resets the connection.
  if (sent.body || !contains(request, "HTTP/1.0")) REQUIRE(got.body == sent.body);
}

const Target answers_target("answers", [](std::string_view input) { run_loop(check_relayed(input)); });

}  // namespace
}  // namespace envd::fuzz
