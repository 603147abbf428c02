#include <arpa/inet.h>

#include <catch2/catch.hpp>

#include "guest/clock.hpp"
#include "guest/environment.hpp"
#include "guest/hosts.hpp"
#include "guest/network.hpp"
#include "guest/trust.hpp"
#include "guest/volumes.hpp"

namespace envd::guest {
namespace {

std::string certificate(std::string_view body) {
  return fmt::format("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", body);
}

}  // namespace

TEST_CASE("an environment file reads the same however it was saved") {
  const std::map<std::string, std::string> expected{{"A", "x = \"$y\" # z"}, {"EMPTY", ""}, {"PATH", "/opt/bin"}};
  CHECK(parse_environment_file("PATH=/bin\nA=x = \"$y\" # z\nEMPTY=\nPATH=/opt/bin\n") == expected);
  CHECK(parse_environment_file("\xEF\xBB\xBFPATH = /opt/bin \r\n\r\n # B=1\r\n A=x = \"$y\" # z\r\nEMPTY=") ==
        expected);
  CHECK(parse_environment_file("nonsense\n=1\ntwo words=1\n").empty());
}

TEST_CASE("an interface address needs its prefix length") {
  const auto parsed = parse_interface_address("10.0.2.15/20");
  REQUIRE(parsed);
  CHECK(ntohl(parsed->address.s_addr) == 0x0a00020f);
  CHECK(ntohl(parsed->netmask.s_addr) == 0xfffff000);
  for (const char* bad : {"", "10.0.2.15", "10.0.2.15/0", "10.0.2.15/33", "10.0.2/24", "::1/64"}) {
    CHECK_FALSE(parse_interface_address(bad));
  }
}

TEST_CASE("the clock is set when 50 ms behind or 5 s ahead") {
  const Timestamp host{1000, 0};
  CHECK(clock_needs_setting({999, 940'000'000}, host));
  CHECK_FALSE(clock_needs_setting({999, 960'000'000}, host));
  CHECK_FALSE(clock_needs_setting({1004, 990'000'000}, host));
  CHECK(clock_needs_setting({1005, 10'000'000}, host));
}

TEST_CASE("a hosts entry replaces every earlier one and keeps the rest") {
  const std::string before =
      "# events.x\n127.0.0.1\tlocalhost\n10.0.0.1 events.x\n10.0.0.2 a EVENTS.X b # mine\n\n::1 six";
  const std::string after = "# events.x\n127.0.0.1\tlocalhost\n10.0.0.2 a b # mine\n\n::1 six\n192.0.2.1 events.x\n";
  CHECK(with_host(before, "events.x", "192.0.2.1") == after);
  CHECK(with_host(after, "events.x", "192.0.2.1") == after);
  CHECK(with_host("", "events.x", "::2") == "::2 events.x\n");
}

TEST_CASE("a new authority takes the place of the previous one") {
  const std::string system = certificate("system");
  const std::string first = certificate("first");
  const std::string second = certificate("second");
  CHECK(with_certificates(system.substr(0, system.size() - 1), "", first) == system + first);
  CHECK(with_certificates(first + system, first, first) == first + system);
  CHECK(with_certificates(first + system, first, second) == system + second);
  CHECK(with_certificates(system, first, first) == system + first);  // the bundle was rebuilt without it
}

TEST_CASE("PEM is cleaned, and refused without a certificate or with a key") {
  CHECK(*clean_pem("\xEF\xBB\xBF-----BEGIN CERTIFICATE-----\r\nabc \r\n-----END CERTIFICATE-----") ==
        certificate("abc"));
  CHECK_FALSE(clean_pem("abc"));
  CHECK_FALSE(clean_pem(certificate("abc") + "-----BEGIN EC PRIVATE KEY-----\n"));
}

TEST_CASE("a volume names its server by address") {
  CHECK(nfs_options({"192.0.2.1:/data", "/mnt/a"})->starts_with("addr=192.0.2.1,vers=3,proto=tcp,"));
  CHECK(nfs_options({"[2001:db8::1]:/data", "/mnt/a"})->starts_with("addr=2001:db8::1,vers=3,proto=tcp6,"));
  for (const char* source : {"", "192.0.2.1", "server:/data", "192.0.2.1,soft:/data"}) {
    CHECK_FALSE(nfs_options({source, "/mnt/a"}));
  }
  for (const char* path : {"", "mnt", "/", "/./"}) CHECK_FALSE(nfs_options({"192.0.2.1:/data", path}));
}

}  // namespace envd::guest
