#include "guest/log_export.hpp"

#include <catch2/catch.hpp>

namespace envd::guest {

TEST_CASE("a collector's URL needs no port or path") {
  const auto summary = [](std::string_view text) {
    const auto url = parse_url(text);
    return url ? fmt::format("{} {} {}", url->address.to_string(), url->host, url->target) : "refused";
  };
  CHECK(summary("http://192.0.2.1/logs") == "tcp://192.0.2.1:80 192.0.2.1 /logs");
  CHECK(summary(" HTTP://192.0.2.1:30006\n") == "tcp://192.0.2.1:30006 192.0.2.1:30006 /");
  CHECK(summary("http://[2001:db8::1]/a/b?c") == "tcp://[2001:db8::1]:80 [2001:db8::1] /a/b?c");
  for (const char* bad : {"", "https://192.0.2.1", "http://logs.example", "http://192.0.2.1/a\r\nb"}) {
    CHECK(summary(bad) == "refused");
  }
}

}  // namespace envd::guest
