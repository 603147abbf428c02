#include "rpc/http/reader.hpp"

#include <sys/socket.h>

#include <array>

#include <catch2/catch.hpp>

#include "rpc/layered_stream.hpp"

using namespace envd;

namespace {

// Inverts every byte, so that, as with TLS, the socket's bytes differ from those that are read.
class InvertedStream final : public LayeredStream {
 public:
  using LayeredStream::LayeredStream;

  static void invert(std::span<char> bytes) {
    for (char& byte : bytes) byte = static_cast<char>(~byte);
  }

  Transfer try_read(std::span<char> into) override {
    const Transfer got = inner().try_read(into);
    invert(into.first(got.bytes));
    return got;
  }
  int fd() const override { return inner().fd(); }
};

struct Upload {
  std::string framing;
  std::string sent;       // after the head
  std::size_t early = 0;  // how much of `sent` comes with the head, and is parsed before body_is_cut()
  bool is_layered = false;
};

// body_is_cut() must agree with the result of reading the rest of the body.
Task<> check_verdict(Upload upload, bool expect_cut) {
  std::array<int, 2> pair{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.data()) == 0);
  const Fd peer(pair[1]);
  auto stream = std::make_unique<Stream>(Fd(pair[0]));
  if (upload.is_layered) stream = std::make_unique<InvertedStream>(std::move(stream));
  const auto send = [&](std::string bytes) {
    if (upload.is_layered) InvertedStream::invert(bytes);
    REQUIRE(write_all(peer.get(), bytes));
  };

  http::Reader reader(*stream);
  send("POST / HTTP/1.1\r\nHost: h\r\n" + upload.framing + "\r\n\r\n" + upload.sent.substr(0, upload.early));
  const auto head = co_await reader.read_request(1024);
  REQUIRE(head);
  reader.skip_buffered_body();
  send(upload.sent.substr(upload.early));
  CHECK_FALSE(reader.body_is_cut());
  ::shutdown(peer.get(), SHUT_WR);
  CHECK(reader.body_is_cut() == expect_cut);
  const auto rest = co_await reader.read_whole_body(1024);
  CHECK(!rest == expect_cut);
}

Task<> check_every_cut(std::string framing, std::string body, bool is_layered) {
  const std::string all = body + "GET";
  for (std::size_t size = 0; size <= all.size(); ++size) {
    for (std::size_t early = 0; early <= size; ++early) {
      const Upload upload{framing, all.substr(0, size), early, is_layered};
      co_await check_verdict(upload, size < body.size());
    }
  }
}

}  // namespace

TEST_CASE("a body is cut exactly when its peer closes before the end") {
  const bool is_layered = GENERATE(false, true);
  run_loop(check_every_cut("Content-Length: 6", "ab\r\n\r\n", is_layered));
  // The first chunk's data looks like the end of a body.
  run_loop(
      check_every_cut("Transfer-Encoding: chunked", "5\r\n0\r\n\r\n\r\n1;x\r\na\r\n0\r\nT: 1\r\n\r\n", is_layered));
}
