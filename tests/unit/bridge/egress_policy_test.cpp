// Property tests of egress verdicts. Random policies, bounds and flows use few values, so that they often match.
#include <random>

#include <catch2/catch.hpp>

#include "bridge/egress/policy/requests.hpp"

using namespace envd;
using namespace envd::egress;
using enum Verdict::Action;

namespace {

constexpr int rounds = 5000;

const std::vector<std::string> names{"a.test", "x.a.test", "y.x.a.test", "b.test", "test"};
const std::vector<std::string> patterns{"a.test", "*.a.test", "x.a.test", "b.test", "*.test", "*"};
const std::vector<std::string> ranges{"0.0.0.0/0", "203.0.113.0/24", "203.0.113.1", "198.51.100.0/24", "10.0.0.0/8"};
const std::vector<std::string> addresses{"203.0.113.1", "203.0.113.2", "198.51.100.1", "192.0.2.1",
                                         "10.0.0.1",    "127.0.0.1",   "169.254.7.7",  "198.18.0.9"};

class World {
 public:
  bool chance(unsigned in) { return random_() % in == 0; }

  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  Destinations destinations(bool with_names) {
    Destinations list;
    while (!chance(3)) list.add(one_of(with_names && chance(2) ? patterns : ranges));
    return list;
  }

  Policy policy() {
    Policy made{.denied = destinations(false).ranges};
    made.allowed = destinations(made.is_closed());
    if (chance(3)) made.transforms[one_of(patterns)].headers["X-Key"] = "secret";
    while (made.transforms.empty() && chance(3)) {
      RequestRule rule{.match = {.host = one_of(patterns)},
                       .action = {.allow = chance(2), .injections = {{"X-Key", "secret"}}}};
      if (chance(3)) rule.match.scheme = "https";
      if (!rule.match.scheme.empty() && chance(2)) rule.match.port = 8443;
      made.rules.push_back(rule);
    }
    return made;
  }

  Bounds bounds() {
    Bounds made;
    if (chance(2)) made.ceiling = destinations(true);
    if (chance(3)) made.reach.push_back(*Range::parse("10.0.0.0/8"));
    return made;
  }

  // As the bridge does: it reads the first bytes only if the verdict asks for that.
  std::pair<Flow, Verdict> judge(const Policy& policy, const Bounds& bounds) {
    Flow flow{*parse_ipv4(one_of(addresses)), one_of<std::uint16_t>({22, 80, 443, 8443}), chance(10)};
    while (chance(2)) flow.known_names.push_back(one_of(names));
    if (decide(policy, bounds, flow).action == inspect) {
      flow.protocol = one_of<Protocol>({Protocol::other, Protocol::http, Protocol::tls});
      if (flow.protocol != Protocol::other && !chance(4)) flow.name = one_of(names);
    }
    return {flow, decide(policy, bounds, flow)};
  }

 private:
  std::mt19937 random_{14};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

// Calls `check` for each case that is allowed, and makes sure that there were many.
template <class Check>
void for_allowed_flows(Check check) {
  World world;
  int allowed = 0;
  for (int round = 0; round < rounds; ++round) {
    const Policy policy = world.policy();
    const Bounds bounds = world.bounds();
    const auto [flow, verdict] = world.judge(policy, bounds);
    CAPTURE(round);
    REQUIRE(verdict.action != inspect);
    REQUIRE_FALSE(verdict.rule.empty());
    if (verdict.action == refuse) continue;
    ++allowed;
    check(policy, bounds, flow, verdict);
  }
  CHECK(allowed > rounds / 10);
}

}  // namespace

TEST_CASE("no policy reaches a special address or the host's own") {
  for_allowed_flows([](const Policy&, const Bounds& bounds, const Flow& flow, const Verdict& verdict) {
    if (is_fake_address(flow.address)) {
      REQUIRE_FALSE(verdict.name.empty());
      return;
    }
    REQUIRE_FALSE(flow.is_own);
    REQUIRE((special_use(flow.address).empty() || (!bounds.reach.empty() && bounds.reach[0].contains(flow.address))));
  });
}

TEST_CASE("no policy gets past the ceiling") {
  for_allowed_flows([](const Policy&, const Bounds& bounds, const Flow& flow, const Verdict& verdict) {
    if (!bounds.ceiling) return;
    REQUIRE((bounds.ceiling->has_name(verdict.name) || bounds.ceiling->ranges.contains(flow.address)));
  });
}

TEST_CASE("a denied address is reached only by an entry that allows it") {
  for_allowed_flows([](const Policy& policy, const Bounds&, const Flow& flow, const Verdict& verdict) {
    if (!policy.denied.contains(flow.address) || is_fake_address(flow.address)) return;
    const bool by_rule = verdict.action == intercept && has_request_rules(policy, flow);
    REQUIRE((policy.allowed.ranges.contains(flow.address) || policy.allowed.has_name(verdict.name) || by_rule));
  });
}

TEST_CASE("a name is dialled only if a query for it would be resolved") {
  for_allowed_flows([](const Policy& policy, const Bounds&, const Flow& flow, const Verdict& verdict) {
    if (verdict.name.empty()) return;
    if (verdict.action == intercept && !decide_request(policy, flow, {"GET", "/", flow.host()}).allow) return;
    REQUIRE(decide_query(policy, {}, verdict.name).action == splice);
  });
}

TEST_CASE("a name outside the ceiling is never dialled, so no resolver hears it") {
  for_allowed_flows([](const Policy&, const Bounds& bounds, const Flow&, const Verdict& verdict) {
    if (bounds.ceiling && !verdict.name.empty()) REQUIRE(bounds.ceiling->has_name(verdict.name));
  });
}

TEST_CASE("TLS is decrypted only for hosts with rules, and secrets go nowhere else") {
  for_allowed_flows([](const Policy& policy, const Bounds&, const Flow& flow, const Verdict& verdict) {
    if (has_request_rules(policy, flow)) REQUIRE(verdict.action == intercept);
    if (verdict.action != intercept) return;
    const bool has_rules = has_request_rules(policy, flow) || transform_for(policy, flow.name);
    if (flow.protocol == Protocol::tls) REQUIRE(has_rules);
    const RequestVerdict own = decide_request(policy, flow, {"GET", "/", flow.host()});
    if (!own.transform.headers.empty()) REQUIRE((own.allow && has_rules && flow.protocol == Protocol::tls));
    REQUIRE_FALSE(decide_request(policy, flow, {"GET", "/", "elsewhere.example"}).allow);
  });
}

TEST_CASE("an update that changes nothing cuts nothing, and one that closes the network cuts all") {
  const Policy closed = from_saved_form(R"({"allowInternetAccess": false})");
  for_allowed_flows([&](const Policy& policy, const Bounds& bounds, const Flow& flow, const Verdict& verdict) {
    REQUIRE(may_continue(policy, bounds, flow, verdict.action));
    REQUIRE_FALSE(may_continue(closed, bounds, flow, verdict.action));
  });
}

TEST_CASE("a set of ranges holds what was added, however it was cut up") {
  std::mt19937 random(14);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 200; ++round) {
    const Ipv4 base = round % 2 == 0 ? 0 : ~Ipv4() - 63;
    RangeSet set;
    std::array<bool, 64> model{};
    for (int added = 0; added < 8; ++added) {
      const Ipv4 first = random() % 64;
      const Ipv4 last = std::min<Ipv4>(first + random() % 8, 63);
      set.add({base + first, base + last});
      std::fill(model.begin() + first, model.begin() + last + 1, true);
    }
    for (Ipv4 i = 0; i < 63; ++i) REQUIRE(set.contains({base + i, base + i + 1}) == (model.at(i) && model.at(i + 1)));
  }
  CHECK(from_saved_form(R"({"denyOut": ["128.0.0.0/1", "0.0.0.0/1"]})").is_closed());
}

TEST_CASE("the edges of the special ranges") {
  for (const char* text : {"0.255.255.255", "100.64.0.0", "100.127.255.255", "169.254.169.254", "172.31.255.255",
                           "192.0.0.255", "198.19.255.255", "224.0.0.0", "255.255.255.255"}) {
    CHECK_FALSE(special_use(*parse_ipv4(text)).empty());
  }
  for (const char* text : {"1.0.0.0", "100.63.255.255", "100.128.0.0", "172.32.0.0", "192.0.2.1", "198.20.0.0",
                           "198.51.100.1", "203.0.113.1", "223.255.255.255"}) {
    CHECK(special_use(*parse_ipv4(text)).empty());
  }
}

TEST_CASE("what another program could read as an address is not a name") {
  for (const char* text : {"127.1", "2130706433", "0x7f000001", "127.0.0.0x1", "a..b", ".a", "", "[::1]", "a b"}) {
    CHECK_FALSE(normalize_host(text));
  }
  CHECK(normalize_host("1.Example.COM.") == "1.example.com");
}

TEST_CASE("a saved policy that is not understood allows nothing") {
  for (const char* text : {"{", R"({"allowOut": 1})", R"({"fromALaterVersion": true})"}) {
    CHECK(from_saved_form(text).is_closed());
  }
  CHECK_FALSE(from_saved_form("").is_closed());
}
