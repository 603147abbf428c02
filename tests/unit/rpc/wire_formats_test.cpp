#include <catch2/catch.hpp>

#include "rpc/address.hpp"
#include "rpc/connect/frame.hpp"
#include "rpc/errors.hpp"
#include "rpc/http/parser.hpp"
#include "rpc/http/url.hpp"
#include "rpc/hvsock.hpp"
#include "rpc/messages/process.hpp"

using namespace envd;
using Catch::Contains;

namespace {

struct Parsed {
  http::RequestHead head;
  std::string body;
  std::string rest;
};

// Offers the message in pieces of `step` bytes.
Result<Parsed> parse_chunked_request(std::string_view message, std::size_t step) {
  http::Parser parser(http::Parser::Side::request, 256);
  Parsed parsed;
  for (bool has_head = false; !message.empty(); message.remove_prefix(std::min(step, message.size()))) {
    parsed.rest += message.substr(0, step);
    std::string_view input = parsed.rest;
    if (!has_head) {
      TRY_LET(complete, parser.feed_head(input));
      has_head = complete;
      if (complete) parsed.head = parser.take_request();
    }
    while (has_head && !parser.done()) {
      TRY_LET(data, parser.feed_chunks(input, 3));
      if (data.empty()) break;
      parsed.body += data;
    }
    parsed.rest = std::string(input);
  }
  return parsed;
}

}  // namespace

TEST_CASE("addresses print as they parse") {
  for (const std::string text : {"tcp://127.0.0.1:80", "tcp://[::1]:0", "unix:///run/a:b.sock", "vsock://any:5",
                                 "vsock://3:49983", "hvsock:///run/v.sock:52"}) {
    CHECK(Address::parse(text)->to_string() == text);
  }
  CHECK(Address::parse(" HTTP://LocalHost:8/\r\n")->to_string() == "tcp://127.0.0.1:8");
  for (const char* bad : {"", "127.0.0.1:80", "tcp://example.com:80", "tcp://1.2.3.4", "tcp://1.2.3.4:65536",
                          "unix://relative", "vsock://x:1", "hvsock:///no-port"}) {
    CHECK_THAT(Address::parse(bad).error().message, Contains("bad address"));
  }
}

TEST_CASE("a chunked request parses however it is split") {
  const std::string_view message =
      "\r\nPOST http://h:1/a?b=c HTTP/1.1\r\nTransfer-Encoding: Chunked\r\nX-A: 1\r\n\r\n"
      "5;ext=1\r\nhello\r\n6\r\n world\r\n0\r\nX-Trailer: no\r\n\r\nNEXT";
  for (std::size_t step = 1; step <= message.size(); ++step) {
    const auto parsed = parse_chunked_request(message, step);
    REQUIRE(parsed);
    CHECK((parsed->head.target == "/a?b=c" && parsed->head.headers.get("host") == "h:1"));
    CHECK((parsed->body == "hello world" && parsed->rest == "NEXT" && !parsed->head.headers.find("X-Trailer")));
  }
}

TEST_CASE("a response with LF lines and no reason parses however it is split") {
  const std::string_view message = "HTTP/1.1 200\nX-A : 1\r\nContent-Length: 2\n\n\n\n";
  for (std::size_t step = 1; step <= message.size(); ++step) {
    http::Parser parser(http::Parser::Side::response, 256);
    std::size_t used = 0;
    bool complete = false;
    for (std::size_t arrived = step; !complete && arrived < message.size() + step; arrived += step) {
      std::string_view input = message.substr(used, arrived - used);
      const std::size_t offered = input.size();
      const Result<bool> fed = parser.feed_head(input);
      REQUIRE(fed);
      complete = *fed;
      used += offered - input.size();
    }
    REQUIRE(complete);
    const http::ResponseHead head = parser.take_response();
    CHECK((head.status == 200 && head.headers.get("X-A") == "1"));
    CHECK((parser.framing().length == 2 && message.substr(used) == "\n\n"));
  }
}

TEST_CASE("a head that two parsers could read differently is refused") {
  for (const std::string fields : {"Content-Length: 1\r\nTransfer-Encoding: chunked", "Transfer-Encoding: gzip",
                                   "Content-Length: 1\r\nContent-Length: 2", "Content-Length: +1", "Content-Length : 1",
                                   "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked"}) {
    CHECK_FALSE(parse_chunked_request("POST / HTTP/1.1\r\n" + fields + "\r\n\r\n", 1000));
  }
  for (const std::size_t step : {1, 1000}) {
    CHECK(parse_chunked_request("GET / HTTP/1.1\r\nX: " + std::string(300, 'a') + "\r\n\r\n", step).error().status ==
          431);
  }
}

TEST_CASE("a header's value cannot start a line") {
  http::Headers headers;
  headers.add("X", "a\r\nSet-Cookie: b");
  std::string text;
  headers.append_to(text);
  CHECK(text == "X: a  Set-Cookie: b\r\n");
}

TEST_CASE("queries go both ways") {
  const std::string name = "a b+%20\"#&=雪\n";
  CHECK(http::Query::parse(http::Query().add("path", name).to_string())->get("path") == name);
  CHECK(http::Query::parse("x=1+2&&y&x=%41")->all("x") == std::vector<std::string>{"1 2", "A"});
  for (const char* bad : {"a=%", "a=%4", "a=%zz"}) CHECK_FALSE(http::Query::parse(bad));
}

TEST_CASE("frames come out whole however they are split") {
  const std::string bytes = rpc::make_frame(0, "abc") + rpc::make_frame(0, "") + rpc::make_frame(rpc::end_flag, "{}");
  for (std::size_t step = 1; step <= bytes.size(); ++step) {
    rpc::FrameParser parser(3);
    std::string seen;
    for (std::size_t at = 0; at < bytes.size(); at += step) {
      std::string_view input = std::string_view(bytes).substr(at, step);
      while (const auto frame = *parser.feed(input)) seen += fmt::format("{}<{}>", frame->flags, frame->payload);
    }
    CHECK(seen == "0<abc>0<>2<{}>");
    CHECK(parser.finish());
  }
  std::string_view header = std::string_view(bytes).substr(0, 5);
  CHECK_THAT(rpc::FrameParser(2).feed(header).error().message, Contains("limit of 2 bytes"));
}

TEST_CASE("the hvsock answer is one short line") {
  CHECK_FALSE(*is_hvsock_acceptance("OK 10"));
  CHECK(*is_hvsock_acceptance("OK 1073741824\n"));
  CHECK_FALSE(is_hvsock_acceptance("NO\n"));
  CHECK_FALSE(is_hvsock_acceptance(std::string(32, 'x')));
}

TEST_CASE("JSON errors name the field and never quote a value") {
  const auto error_of = [](std::string_view text) {
    msg::StartRequest request;
    return decode_json(text, request).error().message;
  };
  CHECK(error_of(R"({"process":{"args":"x"}})") == "invalid JSON: 'args' must be an array");
  CHECK(error_of(R"({"process":{"envs":{"A":1}}})") == "invalid JSON: 'envs' must be an object of strings");
  CHECK_THAT(error_of(R"({"limits":{"pids":-1}})"), Contains("'pids' must be an integer from 0"));
  CHECK_THAT(error_of(R"({"tag":"hunter2)"), Contains("missing closing quote") && !Contains("hunter2"));
  CHECK_THAT(error_of("{\"x\":" + std::string(64, '[')), Contains("limit of 64"));
}

TEST_CASE("extension fields are written only when asked for") {
  const msg::DataEvent event{.out = "hi", .offset = 7};
  CHECK(to_json(event) == R"({"stdout":"aGk=","offset":"7"})");
  CHECK(to_json(event, {.extensions = false}) == R"({"stdout":"aGk="})");
}

TEST_CASE("a client reads back every kind of error") {
  const Error sent(Code::aborted, "why");
  CHECK(error_from_response(409, connect_error_body(sent)).code == Code::aborted);
  CHECK(error_from_response(409, rest_error_body(sent)).message == "why");
  CHECK(error_from_response(502, "text\n").message == "text");
  CHECK(outcome_from_end_of_stream(end_of_stream_body(sent)).error().code == Code::aborted);
  CHECK(rest_status(os_error(ENOSPC, "write")) == 507);
}
