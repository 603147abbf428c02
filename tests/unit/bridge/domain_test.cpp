#include "bridge/api/domain.hpp"

#include <catch2/catch.hpp>

using namespace envd::bridge;

TEST_CASE("the operator's word on the domain outranks the request") {
  CHECK(sandbox_domain({"flag.test", "variable.test", "cert.test"}, "api.host.test") == "flag.test");
  CHECK(sandbox_domain({"", "variable.test", "cert.test"}, "api.host.test") == "variable.test");
  CHECK(sandbox_domain({"", "", "cert.test"}, "API.host.test.:8443") == "host.test:8443");
  CHECK(sandbox_domain({"", "", "cert.test"}, "10.0.0.1:8443") == "cert.test:8443");
  CHECK(sandbox_domain({}, "bridge.host.test, proxy.test") == "bridge.host.test");
}

TEST_CASE("with nothing to go by, the domain is one that nobody else can own") {
  for (const char* host : {"127.0.0.1:3000", "localhost:3000", "[::1]:3000"}) {
    CHECK(sandbox_domain({}, host) == "sandbox.localhost:3000");
  }
  for (const char* host : {"", "10.0.0.1:3000", "app", "api.e2b.app", "e2b.dev", "a b.test", "[2001:db8::1]"}) {
    CHECK(sandbox_domain({.variable = "e2b.app"}, host) == "sandbox.invalid");
  }
}
