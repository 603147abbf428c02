// A client's HTTP/2 frames at the bridge. The input is what follows the preface.
#include "bridge/http2/connection.hpp"
#include "bridge/proxy/headers.hpp"
#include "rpc/http/client.hpp"
#include "scripted_stream.hpp"

namespace envd::fuzz {
namespace {

constexpr std::size_t limit = 2048;

// What a guest would be sent is exactly one request, and the one that the handler saw.
Task<> check_as_http1(const http::Exchange& exchange, const std::string& body) {
  const http::RequestHead& request = exchange.request();
  REQUIRE(exchange.body_size().value_or(body.size()) == body.size());
  auto stream = std::make_unique<ScriptedStream>("", Arrival::whole);
  const auto sent = stream->written;
  http::Client client(std::move(stream));
  const bridge::Destination destination{"box", 80, bridge::RoutedBy::host, request.target};
  client.begin(bridge::head_for_guest(request, destination, {}, {}, Keys::of_operator("the-key")),
               exchange.body_size());
  client.queue(body);
  const Result<> finished = co_await client.finish();
  REQUIRE(finished);

  ScriptedStream guest(*sent, Arrival::whole);
  http::Reader reader(guest);
  const auto head = co_await reader.read_request(8 * limit);
  REQUIRE(head && !head->headers.find("Upgrade"));
  REQUIRE_SAME(head->method, request.method);
  REQUIRE_SAME(head->target, request.target);
  const auto received = co_await reader.read_whole_body(limit);
  REQUIRE(received);
  REQUIRE_SAME(*received, body);
  const bool has_more = co_await reader.has_more();
  REQUIRE(!has_more);
}

// The path chooses among the things that handlers do.
Task<> handle(http::Exchange& exchange) {
  const std::string path(exchange.request().path());
  if (path == "/trusted") exchange.trust();
  if (path == "/early") co_return exchange.respond(403);
  const auto body = co_await exchange.read_whole_body(limit);
  if (!body) co_return exchange.respond_error(body.error());
  if (path.starts_with('/')) co_await check_as_http1(exchange, *body);
  exchange.begin(200);
  std::ignore = co_await exchange.write(std::string(path == "/large" ? 100'000 : 10, 'x'));
  if (path != "/cut") exchange.finish();
}

Task<> check_http2(std::string_view input) {
  for (const Arrival arrival : {Arrival::whole, Arrival::in_pieces}) {
    http::Server server({.head_size = limit, .unauthenticated_memory = 512 << 10}, handle, bridge::http2::serve);
    co_await server.serve_one(
        std::make_unique<ScriptedStream>(fmt::format("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n{}", input), arrival));
    REQUIRE(server.callers().trusted() == 0 && !server.callers().drop_oldest());
  }
}

const Target http2_target("http2", [](std::string_view input) { run_loop(check_http2(input)); });

}  // namespace
}  // namespace envd::fuzz
