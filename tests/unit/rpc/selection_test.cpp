#include "rpc/http/selection.hpp"

#include <catch2/catch.hpp>

#include "rpc/http/content_type.hpp"
#include "rpc/http/date.hpp"

namespace envd::http {
namespace {

using Ranges = std::vector<ByteRange>;

constexpr std::int64_t moment = 784111777;
constexpr std::string_view moment_text = "Sun, 06 Nov 1994 08:49:37 GMT";

Headers with(std::initializer_list<std::pair<std::string_view, std::string_view>> fields) {
  Headers headers;
  for (const auto& [name, value] : fields) headers.add(name, value);
  return headers;
}

TEST_CASE("HTTP dates") {
  CHECK(format_date(moment) == moment_text);
  CHECK(format_date(-5) == "Thu, 01 Jan 1970 00:00:00 GMT");
  CHECK(parse_date(moment_text) == moment);
  CHECK(parse_date("Sunday, 06-Nov-94 08:49:37 GMT") == moment);
  CHECK(parse_date("Sun Nov  6 08:49:37 1994") == moment);
  CHECK_FALSE(parse_date("Sun, 31 Nov 1994 08:49:37 GMT"));
  for (std::size_t size = 0; size < moment_text.size(); ++size) CHECK_FALSE(parse_date(moment_text.substr(0, size)));
  for (std::int64_t time = 0; time < 5'000'000'000; time += 99'999'989) CHECK(parse_date(format_date(time)) == time);
}

TEST_CASE("Accept-Encoding") {
  const auto qualities = [](std::string_view header) {
    const AcceptedEncodings accepted = parse_accept_encoding(header);
    return std::pair(accepted.identity, accepted.gzip);
  };
  CHECK(qualities("") == std::pair(1000, 0));
  CHECK(qualities("br") == std::pair(1000, 0));
  CHECK(qualities("GZip, deflate") == std::pair(1000, 1000));
  CHECK(qualities("gzip ; Q=0.25 , identity;q=0") == std::pair(0, 250));
  CHECK(qualities("*;q=0") == std::pair(0, 0));
  CHECK(qualities("*;q=0.5, identity;q=0.000") == std::pair(0, 500));
  CHECK(qualities("gzip;q=nonsense") == std::pair(1000, 1000));
}

TEST_CASE("ranges that can be served") {
  CHECK(*parse_range("bytes=0-0", 10) == Ranges{{0, 1}});
  CHECK(*parse_range("Bytes=4-", 10) == Ranges{{4, 6}});
  CHECK(*parse_range("bytes=-3", 10) == Ranges{{7, 3}});
  CHECK(*parse_range("bytes=-30", 10) == Ranges{{0, 10}});
  CHECK(*parse_range("bytes=8-99999999999999999999999", 10) == Ranges{{8, 2}});
  CHECK(*parse_range("bytes= 0 - 1 ,, 20-30, 5-6", 10) == Ranges{{0, 2}, {5, 2}});
}

TEST_CASE("ranges that mean the whole") {
  for (const char* header : {"", "lines=1-2", "bytes=0-,0-"}) CHECK(parse_range(header, 10)->empty());
  CHECK(parse_range("bytes=0-", 0)->empty());
}

TEST_CASE("ranges that cannot be served") {
  for (const char* header :
       {"bytes=10-", "bytes=-0", "bytes=5-4", "bytes=a-b", "bytes=1", "bytes=-", "bytes=", "bytes=--1"}) {
    CAPTURE(header);
    const auto ranges = parse_range(header, 10);
    REQUIRE_FALSE(ranges);
    CHECK(ranges.error().status == 416);
  }
}

TEST_CASE("a Range header cut anywhere stays within the file") {
  const std::string_view header = "bytes=0-19,-25,990-2000,400-";
  for (std::size_t size = 0; size <= header.size(); ++size) {
    const auto ranges = parse_range(header.substr(0, size), 1000);
    for (const ByteRange range : ranges ? *ranges : Ranges()) CHECK(range.offset + range.size <= 1000);
  }
}

TEST_CASE("preconditions") {
  CHECK(check_preconditions(with({}), moment) == 200);
  CHECK(check_preconditions(with({{"If-Modified-Since", moment_text}}), moment) == 304);
  CHECK(check_preconditions(with({{"If-Modified-Since", moment_text}}), moment + 1) == 200);
  CHECK(check_preconditions(with({{"If-Modified-Since", moment_text}, {"If-None-Match", "\"x\""}}), moment) == 200);
  CHECK(check_preconditions(with({{"If-None-Match", "*"}}), moment) == 304);
  CHECK(check_preconditions(with({{"If-Unmodified-Since", moment_text}}), moment + 1) == 412);
  CHECK(check_preconditions(with({{"If-Match", "\"x\""}}), moment) == 412);
  CHECK(applicable_range(with({{"Range", "bytes=1-"}, {"If-Range", moment_text}}), moment) == "bytes=1-");
  CHECK(applicable_range(with({{"Range", "bytes=1-"}, {"If-Range", moment_text}}), moment + 1).empty());
}

TEST_CASE("content types") {
  CHECK(guess_content_type("a.b.JPG", "") == "image/jpeg");
  CHECK(guess_content_type("chart", "\x89PNG\r\n") == "image/png");
  CHECK(guess_content_type("page", "<html>\n") == "text/plain; charset=utf-8");
  CHECK(guess_content_type("core.", "\177ELF\2") == "application/octet-stream");
}

}  // namespace
}  // namespace envd::http
