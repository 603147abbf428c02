#include <sys/socket.h>

#include <array>

#include <catch2/catch.hpp>

#include "rpc/tunnel.hpp"

using namespace envd;

namespace {

class UnspliceableStream final : public Stream {
 public:
  using Stream::Stream;
  Transfer try_read_into_pipe(int, std::size_t) override { return {0, EINVAL}; }
  Transfer try_write_from_pipe(int, std::size_t) override { return {0, EINVAL}; }
};

std::pair<Fd, Fd> connected_sockets() {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  return {Fd(ends[0]), Fd(ends[1])};
}

Task<> send_all(Stream& stream, const std::string& data) {
  (void)co_await stream.write(data);
  stream.shutdown_write();
}

Task<> receive_all(Stream& stream, std::string& data) {
  for (std::string piece(64 << 10, '\0');;) {
    const Result<std::size_t> size = co_await stream.read(piece);
    if (!size || *size == 0) co_return;
    data.append(piece, 0, *size);
  }
}

}  // namespace

TEST_CASE("a relay copies bulk data where the kernel cannot splice a socket") {
  auto [left_end, left_socket] = connected_sockets();
  auto [right_end, right_socket] = connected_sockets();
  Stream left(std::move(left_end));
  Stream right(std::move(right_end));
  Stream usual(std::move(left_socket));
  UnspliceableStream unusual(std::move(right_socket));
  Task<Result<>> relaying = relay(usual, unusual);
  relaying.start();

  std::string data(6 << 20, '\0');
  for (std::size_t i = 0; i < data.size(); i += 1000) data[i] = static_cast<char>(i / 1000);
  const bool is_rightwards = GENERATE(true, false);
  std::string received;
  Task<> transfer =
      both(send_all(is_rightwards ? left : right, data), receive_all(is_rightwards ? right : left, received));
  const bool finished = run_loop(within(30s, std::move(transfer)));
  REQUIRE(finished);
  CHECK((received == data));
}
