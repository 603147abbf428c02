#include "launcher/vsock/connection.hpp"

#include <catch2/catch.hpp>

namespace envd::vsock {
namespace {

using Phase = Connection::Phase;

constexpr std::uint32_t window = Connection::window;

Connection opened(std::uint32_t guest_window = window) {
  Connection connection = Connection::dialed_by_guest({.op = Op::request, .buf_alloc = guest_window});
  REQUIRE(connection.pending_control_op() == Op::response);
  connection.send(Op::response);
  return connection;
}

TEST_CASE("a host's dial opens on a response and closes on a reset", "[vsock]") {
  Connection connection = Connection::dialed_by_host({1, 2});
  REQUIRE(connection.pending_control_op() == Op::request);
  CHECK(connection.send(Op::request).buf_alloc == window);
  CHECK_FALSE(connection.pending_control_op());
  CHECK(connection.credit() == 0);

  const Op answer = GENERATE(Op::response, Op::reset);
  CHECK_FALSE(connection.receive({.op = answer, .buf_alloc = 100}));
  CHECK(connection.phase() == (answer == Op::response ? Phase::open : Phase::closed));
  CHECK(connection.credit() == (answer == Op::response ? 100 : 0));
  CHECK_FALSE(connection.pending_control_op());
}

TEST_CASE("the guest hears of an abandoned dial only if it has heard of the dial", "[vsock]") {
  Connection unsent = Connection::dialed_by_host({});
  unsent.host_stopped_receiving();
  CHECK(unsent.phase() == Phase::closed);

  Connection sent = Connection::dialed_by_host({});
  sent.send(Op::request);
  sent.host_stopped_receiving();
  REQUIRE(sent.pending_control_op() == Op::shutdown);
  CHECK(sent.send(Op::shutdown).flags == shut_both);
  CHECK(sent.phase() == Phase::closed);
}

TEST_CASE("the guest's credit holds across a wrap, a shrunken window and a lie", "[vsock]") {
  Connection connection = opened(1U << 31);
  std::uint32_t sent = 0;
  for (int turn = 0; turn < 5; ++turn) {
    connection.send(Op::data, 1U << 31);
    CHECK(connection.credit() == 0);
    sent += 1U << 31;
    (void)connection.receive({.op = Op::credit_update, .buf_alloc = 1U << 31, .fwd_cnt = sent});
    CHECK(connection.credit() == 1U << 31);
  }
  connection.send(Op::data, 100);
  (void)connection.receive({.op = Op::credit_update, .buf_alloc = 50, .fwd_cnt = sent});
  CHECK(connection.credit() == 0);
  (void)connection.receive({.op = Op::credit_update, .buf_alloc = 50, .fwd_cnt = sent + 101});
  CHECK(connection.credit() == 0);
}

TEST_CASE("credit goes back once the host has read a quarter of the smaller window, or on request", "[vsock]") {
  const std::uint32_t guest_window = GENERATE(4096U, window * 2);
  const std::uint32_t quarter = std::min(guest_window, window) / 4;
  Connection connection = opened(guest_window);
  REQUIRE(connection.receive({.op = Op::data, .length = quarter + 1, .buf_alloc = guest_window}));
  connection.set_backlog(1);
  CHECK_FALSE(connection.pending_control_op());
  connection.set_backlog(0);
  REQUIRE(connection.pending_control_op() == Op::credit_update);
  CHECK(connection.send(Op::credit_update).fwd_cnt == quarter + 1);
  CHECK_FALSE(connection.pending_control_op());

  (void)connection.receive({.op = Op::credit_request});
  CHECK(connection.pending_control_op() == Op::credit_update);
}

TEST_CASE("each direction ends by itself, and the second ends the connection", "[vsock]") {
  Connection connection = opened();
  SECTION("from the host") {
    connection.host_stopped_sending();
    REQUIRE(connection.pending_control_op() == Op::shutdown);
    CHECK(connection.send(Op::shutdown).flags == shut_send);
    CHECK_FALSE(connection.pending_control_op());
    CHECK(connection.receive({.op = Op::data, .length = 1}));
    connection.host_stopped_receiving();
    CHECK(connection.send(*connection.pending_control_op()).flags == shut_both);
  }
  SECTION("from the guest") {
    (void)connection.receive({.op = Op::shutdown, .flags = shut_send, .buf_alloc = 10});
    CHECK_FALSE(connection.guest_may_send());
    CHECK(connection.credit() == 10);
    (void)connection.receive({.op = Op::shutdown, .flags = shut_receive, .buf_alloc = 10});
    CHECK(connection.credit() == 0);
    CHECK(connection.send(*connection.pending_control_op()).op == Op::reset);
  }
  CHECK(connection.phase() == Phase::closed);
}

TEST_CASE("a packet that breaks the protocol resets the connection, and its payload is refused", "[vsock]") {
  Connection connection = opened();
  Packet packet{.op = Op::data, .length = 1};
  SECTION("beyond the credit") {
    REQUIRE(connection.receive({.op = Op::data, .length = window}));
    packet.length = GENERATE(1U, ~0U);
  }
  SECTION("after its shutdown") { (void)connection.receive({.op = Op::shutdown, .flags = shut_send}); }
  SECTION("before the handshake") { connection = Connection::dialed_by_host({}); }
  SECTION("out of place") { packet.op = GENERATE(Op::request, Op::response, Op::invalid, Op{99}); }
  CHECK_FALSE(connection.receive(packet));
  CHECK(connection.pending_control_op() == Op::reset);
  CHECK(connection.credit() == 0);
}

}  // namespace
}  // namespace envd::vsock
