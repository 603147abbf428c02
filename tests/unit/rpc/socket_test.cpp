#include "rpc/socket.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>

#include <catch2/catch.hpp>

#include "base/loop.hpp"

namespace envd {
namespace {

std::string congestion_control(int socket) {
  std::array<char, 17> name{};
  socklen_t size = name.size() - 1;
  REQUIRE(::getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), &size) == 0);
  return name.data();
}

}  // namespace

TEST_CASE("loopback sockets are not paced, whatever the kernel's default") {
  const Result<Fd> listener = listen_on(*Address::parse("tcp://127.0.0.1:0"));
  REQUIRE(listener);
  CHECK(congestion_control(listener->get()) == "reno");
  const auto dialled = run_loop(dial(*local_address(listener->get()), 30s));
  REQUIRE(dialled);
  CHECK(congestion_control((*dialled)->fd()) == "reno");
}

}  // namespace envd
