// The egress worker's parsers of a guest's outbound traffic, and the bridge's parser of a caller's rules.
#include <sys/socket.h>

#include <nlohmann/json.hpp>

#include "bridge/egress/worker/body.hpp"
#include "bridge/egress/worker/dns.hpp"
#include "bridge/egress/worker/interceptor.hpp"
#include "bridge/egress/worker/preamble.hpp"
#include "rpc/http/url.hpp"
#include "rpc/http/wire.hpp"
#include "scripted_stream.hpp"

namespace envd::fuzz {
namespace {

using namespace egress;

void check_dns(std::string_view input) {
  const std::optional<Question> question = read_question(input);
  for (const Resolution& resolution : {Resolution{.addresses = {1, 2, 3}}, Resolution{.message = std::string(input)}}) {
    const std::string answer = make_answer(input, resolution, largest_plain_datagram);
    REQUIRE(!question || !answer.empty());
    REQUIRE(answer.size() <= largest_plain_datagram);
    REQUIRE(answer.empty() || input.starts_with(answer.substr(0, 2)));
  }
}

// The first verdict is the same wherever the bytes are split.
void check_preamble(std::string_view input) {
  const std::optional<Preamble> whole = read_preamble(input);
  if (whole) REQUIRE(!(whole->is_tls && whole->is_http) && (whole->name.empty() || whole->is_tls || whole->is_http));
  std::string bytes;
  std::optional<Preamble> first;
  for (Pieces pieces(input.substr(0, 4096), Arrival::in_pieces); !first && !pieces.rest().empty();) {
    first = read_preamble(bytes.append(pieces.next()));
  }
  if (first && !first->name.empty()) REQUIRE(whole && whole->name == first->name);
}

void check_bodies(std::string_view input) {
  const std::vector<Setting> member{{"/a/b", R"("secret")"}};
  if (const Result<std::string> changed = set_json_members(input, member)) {
    auto expected = nlohmann::json::parse(input);
    expected["a"]["b"] = "secret";
    REQUIRE(nlohmann::json::parse(*changed) == expected);
  }
  const std::vector<Setting> field{{"a", "se&cret"}};
  if (const Result<std::string> changed = set_form_fields(input, field)) {
    const Result<http::Query> form = http::Query::parse(*changed);
    REQUIRE(form && form->all("a") == std::vector<std::string>{"se&cret"});
  }
}

// Plays the bridge, and a server that answers 204 to one request. Counts the requests that it allows.
Task<> play_bridge(Channel& worker, std::size_t& allowed, std::vector<std::unique_ptr<Stream>>& servers) {
  while (true) {
    Report report;
    const auto received = co_await worker.receive(report);
    REQUIRE(received);
    if (report.request) {
      Ruling ruling{.headers = {{"X-Key", "secret"}}, .json = {{"/a", "1"}}};
      if (report.request->host != "a.test") ruling.problem = {"host", "no", 403};
      allowed += !ruling.problem;
      const Result<> sent = co_await worker.send(ruling);
      REQUIRE(sent);
    } else if (report.wants_upstream) {
      std::array<int, 2> pair{};
      REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()) == 0);
      const Fd theirs(pair[1]);
      servers.push_back(std::make_unique<Stream>(Fd(pair[0])));
      const Upstream upstream{.input = "HTTP/1.1 204 OK\r\nConnection: close\r\n\r\n"};
      const Result<> sent = co_await worker.send(upstream, std::vector(1, theirs.get()));
      REQUIRE(sent);
    }
  }
}

// A server gets no request that was not judged: nothing can be smuggled in a body, or under a second Host.
Task<> check_intercepted(std::string_view input) {
  Result<Channel::Ends> ends = Channel::open();
  REQUIRE(ends);
  Channel bridge(std::move(ends->theirs));
  Certificates certificates{Fd()};
  std::size_t allowed = 0;
  std::vector<std::unique_ptr<Stream>> servers;
  const Plan plan{.intercept = true, .host = "a.test"};
  auto guest = std::make_unique<ScriptedStream>(input.substr(0, 8192), Arrival::whole);
  co_await first_of(intercept(std::move(guest), plan, bridge, certificates),
                    play_bridge(*ends->ours, allowed, servers));

  REQUIRE(servers.size() <= allowed);
  for (std::unique_ptr<Stream>& server : servers) {
    http::Wire wire(std::move(server));
    const Result<http::RequestHead> head = co_await wire.in.read_request(largest_preamble);
    if (!head) continue;
    REQUIRE(only_host(head->headers) == "a.test" && head->headers.get("X-Key") == "secret");
    const Result<std::string> body = co_await wire.in.read_whole_body(-1);
    const bool has_more = co_await wire.in.has_more();
    REQUIRE(!body || !has_more);
  }
}

// An accepted policy is unchanged after it is saved and loaded.
void check_rules(std::string_view input) {
  Result<JsonObject> network = JsonObject::parse(input);
  if (!network) return;
  const Policy policy = read_policy(*network, std::nullopt);
  if (!network->status() || network->first_unread()) return;
  const auto shown = [](const Policy& which) { return to_plain_json(ShownPolicy(which)); };
  REQUIRE(JsonObject::parse(shown(policy)));
  REQUIRE_SAME(shown(from_saved_form(saved_form(*network, std::nullopt))), shown(policy));
}

const Target dns_target("egress-dns", check_dns);
const Target preamble_target("egress-preamble", check_preamble);
const Target bodies_target("egress-bodies", check_bodies);
const Target http_target("egress-http", [](std::string_view input) { run_loop(check_intercepted(input)); });
const Target rules_target("egress-rules", check_rules);

}  // namespace
}  // namespace envd::fuzz
