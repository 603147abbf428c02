#include "bridge/proxy/routing.hpp"

#include <array>
#include <random>

#include <catch2/catch.hpp>

using namespace envd::bridge;

namespace {

// The routing result as text: "id port target", "api" or "bad".
std::string routed(const Naming& request, std::string_view domain = "sbx.test:8443") {
  const auto found = find_destination(request, domain);
  if (!found) return "bad";
  return *found ? fmt::format("{} {} {}", (*found)->sandbox_id, (*found)->port, (*found)->target) : "api";
}

std::string by_host(std::string_view host) { return routed({.host = host, .target = "/x"}); }
std::string by_path(std::string_view target) { return routed({.target = target}); }

}  // namespace

TEST_CASE("a host names a sandbox by its whole first label") {
  CHECK(by_host("80-a-b-c.sbx.test") == "a-b-c 80 /x");
  CHECK(by_host("80-ABC.SBX.Test.:1") == "abc 80 /x");
  for (const char* host : {"", "sbx.test", "api.sbx.test", "my-api.sbx.test", "80-a", "[::1]:80", "80-a.evilsbx.test",
                           "80-a.b.sbx.test", "10-0-0-5.other.test"}) {
    CHECK(by_host(host) == "api");
  }
  for (const char* host : {"0-a.sbx.test", "65536-a.sbx.test", "80-.sbx.test", "80--a.sbx.test", "80-a_b.sbx.test"}) {
    CHECK(by_host(host) == "bad");
  }
  CHECK(routed({.host = "80-a.other.test", .target = "/"}, "") == "a 80 /");
}

TEST_CASE("a path loses the prefix that names a sandbox") {
  CHECK(by_path("/80-a-b/c/d?e=/f") == "a-b 80 /c/d?e=/f");
  CHECK(by_path("/80-a") == "a 80 /");
  CHECK(by_path("/80-a?q") == "a 80 /?q");
  CHECK(by_path("/sandbox/a/80/c") == "a 80 /c");
  for (const char* path : {"/", "/sandboxes/a", "/v2/sandboxes", "/paused-retention", "/?80-a"}) {
    CHECK(by_path(path) == "api");
  }
  for (const char* path : {"/sandbox", "/sandbox/a", "/sandbox/a/x/", "/80-../x", "/80-%61/"}) {
    CHECK(by_path(path) == "bad");
  }
}

TEST_CASE("the host outranks the headers, and they the path") {
  CHECK(routed({"1-h.sbx.test", "e", "2", "/3-p/x"}) == "h 1 /3-p/x");
  CHECK(routed({"sbx.test", "e", "2", "/3-p/x"}) == "e 2 /3-p/x");
  CHECK(routed({"sbx.test", "e", "2", "/3-e/x"}) == "e 2 /x");
  CHECK(routed({"sbx.test", "e", "", "/3-p/x"}) == "bad");
  CHECK(routed({"sbx.test", "", "2", "/3-p/x"}) == "bad");
}

TEST_CASE("ordinary routes are not internal") {
  for (const char* target :
       {"/", "/files?path=/init", "/files?x=/../init", "/initial", "/proxy/80/init", "/%", "/%z"}) {
    CHECK_FALSE(is_internal_route(target));
  }
}

TEST_CASE("an internal route stays one however it is padded and encoded") {
  constexpr std::array<std::string_view, 6> padding = {"/", "/.", "/..", "/a/..", "/a/b/../..", "/a//.."};
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  for (int round = 0; round < 2000; ++round) {
    std::string path;
    while (random() % 3 != 0) path += padding.at(random() % padding.size());
    path += random() % 2 ? "/init" : "/fsFreeze/";
    for (unsigned encodings = random() % 3; encodings > 0; --encodings) {
      std::string encoded = "/";
      for (const char c : path.substr(1)) {
        encoded += c == '%' || random() % 3 == 0 ? fmt::format("%{:02x}", int{c}) : std::string(1, c);
      }
      path = encoded;
    }
    INFO(path);
    REQUIRE(is_internal_route(path));
  }
}
