// A client's bytes at the bridge: HTTP requests, which sandbox each is for, and what the guest is sent.
#include "bridge/proxy/headers.hpp"
#include "bridge/proxy/proxy.hpp"
#include "rpc/http/client.hpp"
#include "scripted_stream.hpp"

namespace envd::fuzz {
namespace {

constexpr std::size_t head_limit = 1024;
constexpr std::size_t body_limit = 1024;
constexpr std::string_view api_key = "the-key";

struct Request {
  http::RequestHead head;
  std::optional<std::uint64_t> length;
  std::string body;
};

// The requests up to the first that is refused or truncated.
Task<std::vector<Request>> read_requests(std::string_view input, Arrival arrival, std::size_t limit) {
  ScriptedStream stream(input, arrival);
  http::Reader reader(stream);
  std::vector<Request> requests;
  while (true) {
    auto head = co_await reader.read_request(limit);
    if (!head) break;
    auto body = co_await reader.read_whole_body(body_limit);
    if (!body) break;
    REQUIRE(body->size() <= body_limit && body->size() == reader.body_size().value_or(body->size()));
    requests.push_back({std::move(*head), reader.body_size(), std::move(*body)});
  }
  co_return requests;
}

std::string transcript(const std::vector<Request>& requests) {
  std::string text;
  for (const Request& request : requests) {
    text += fmt::format("{} {} {}\n", request.head.method, request.head.target, request.head.version);
    request.head.headers.append_to(text);
    text += fmt::format("[{}]\n", request.body);
  }
  return text;
}

// The guest must read exactly one request, and the one that the bridge checked.
Task<> check_forwarded(const Request& request, const bridge::Destination& destination) {
  REQUIRE(bridge::check_sandbox_id(destination.sandbox_id) && destination.port != 0);
  const Keys keys = Keys::of_operator(api_key);
  const bridge::Access access{.masked_host = "localhost:${PORT}"};
  auto stream = std::make_unique<ScriptedStream>("", Arrival::whole);
  const auto sent = stream->written;
  http::Client client(std::move(stream));
  client.begin(bridge::head_for_guest(request.head, destination, access, {"192.0.2.1"}, keys), request.length);
  client.queue(request.body);
  const Result<> finished = co_await client.finish();
  REQUIRE(finished);

  const auto received = co_await read_requests(*sent, Arrival::whole, 8 * head_limit);
  REQUIRE(received.size() == 1);
  const http::RequestHead& head = received[0].head;
  REQUIRE_SAME(head.method, request.head.method);
  REQUIRE_SAME(head.target, destination.target);
  REQUIRE_SAME(received[0].body, request.body);
  REQUIRE(!bridge::team_of(head.headers, keys) && !head.headers.find("E2B-Traffic-Access-Token"));
  const bool is_internal = bridge::is_internal_route(destination.target);
  REQUIRE(is_internal || (head.path() != "/init" && head.path() != "/freeze"));
}

Task<> check_requests(std::string_view input) {
  const auto whole = co_await read_requests(input, Arrival::whole, head_limit);
  const auto in_pieces = co_await read_requests(input, Arrival::in_pieces, head_limit);
  REQUIRE_SAME(transcript(whole), transcript(in_pieces));

  const bridge::Registry registry;
  const Keys keys;
  const bridge::Proxy proxy(registry, keys, {.domain = "sbx.test"});
  for (const Request& request : whole) {
    const auto destination = proxy.destination_of(request.head);
    if (destination && *destination) co_await check_forwarded(request, **destination);
  }
}

const Target requests_target("requests", [](std::string_view input) { run_loop(check_requests(input)); });

}  // namespace
}  // namespace envd::fuzz
