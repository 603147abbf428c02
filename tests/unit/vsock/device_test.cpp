// The whole device, between a fake driver and real sockets.
#include <random>

#include <catch2/catch.hpp>

#include "base/text.hpp"
#include "fake_guest.hpp"

namespace envd::vsock {
namespace {

// What can be read now, with "<end>" for end-of-file.
std::string waiting(const Fd& client) {
  std::string text;
  std::array<char, 4096> bytes{};
  ssize_t count = 0;
  while ((count = ::read(client.get(), bytes.data(), bytes.size())) > 0) text.append(bytes.data(), count);
  return count == 0 ? text + "<end>" : text;
}

struct RunningGuest : fake::Guest {
  explicit RunningGuest(std::size_t max_streams = 64) : Guest(max_streams) { start_queues(); }

  std::vector<Packet> receive_all() {
    std::vector<Packet> packets;
    for (auto some = receive(); !some.empty(); some = receive()) {
      for (const fake::Received& one : some) packets.push_back(one.packet);
    }
    return packets;
  }

  std::pair<Fd, Ports> open(std::uint32_t guest_window = 1000) {
    Fd client = connect("CONNECT 7\n");
    const Ports ports = receive_all().back().ports;
    send({.ports = ports, .op = Op::response, .buf_alloc = guest_window});
    REQUIRE(waiting(client) == fmt::format("OK {}\n", ports.host));
    return {std::move(client), ports};
  }
};

TEST_CASE("a CONNECT line may be split anywhere, and what follows it is data", "[vsock]") {
  const std::string_view bytes = "connect 7\r\nhello";
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    RunningGuest guest;
    const Fd client = guest.connect(bytes.substr(0, at));
    guest.run();
    REQUIRE(write_all(client.get(), bytes.substr(at)));
    const Packet request = guest.receive_all().at(0);
    CHECK(request.ports.guest == 7);
    guest.send({.ports = request.ports, .op = Op::response, .buf_alloc = 100});
    CHECK(guest.receive().at(0).payload == "hello");
  }
}

TEST_CASE("a silent guest is sent few dials, and the others when it speaks", "[vsock]") {
  RunningGuest guest;
  std::vector<Fd> clients(Multiplexer::max_unanswered_dials + 5);
  for (Fd& client : clients) client = guest.connect("CONNECT 7\n");
  const auto requests = guest.receive_all();
  CHECK(requests.size() == Multiplexer::max_unanswered_dials);
  clients.pop_back();
  guest.send({.ports = requests[0].ports, .op = Op::reset});
  CHECK(guest.receive_all().size() == 4);
  CHECK(waiting(clients[0]) == "<end>");
}

TEST_CASE("at the limit a client replaces one that is silent or gone, and no other", "[vsock]") {
  RunningGuest guest(3);
  const Fd live = guest.open().first;
  auto [gone, ports] = guest.open(0);
  REQUIRE(write_all(gone.get(), "never read"));
  gone = Fd();
  const Fd silent = guest.connect("");
  guest.receive_all();

  const Fd first = guest.open().first;
  CHECK(waiting(silent) == "<end>");
  const Fd second = guest.connect("CONNECT 7\n");
  const Packet reset = guest.receive_all().at(0);
  CHECK((reset.op == Op::reset && reset.ports == ports));
  CHECK(waiting(guest.connect("CONNECT 7\n")) == "<end>");
  CHECK((waiting(live) + waiting(first) + waiting(second)).empty());
}

TEST_CASE("a guest's dials leave room for the host's, and its stray packets take bounded room", "[vsock]") {
  RunningGuest guest(8);
  for (std::uint32_t port = 0; port < 3000; ++port) guest.send({.ports = {2, port}, .op = Op::request});
  CHECK(guest.multiplexer.stream_count() == 6);
  CHECK(guest.receive_all().size() == 6 + Multiplexer::max_stray_resets);
  guest.open();
}

TEST_CASE("a close reaches a guest that has no credit left", "[vsock]") {
  RunningGuest guest;
  Fd client = guest.open(4).first;
  REQUIRE(write_all(client.get(), "full"));
  client = Fd();
  CHECK(guest.receive_all().back().flags == shut_both);
  CHECK(guest.multiplexer.stream_count() == 0);
}

TEST_CASE("a driver that breaks the rules is not served until it resets", "[vsock]") {
  RunningGuest guest;
  const auto [client, ports] = guest.open();
  guest.send({.ports = ports, .op = Op::data, .buf_alloc = 100}, "last words");
  SECTION("a header that is cut short") { guest.tx.offer_buffer(10, 0); }
  SECTION("a payload that is cut short") {
    guest.ram.put(guest.tx.buffer(guest.tx.offered), virtio_vsock_hdr{.len = ~0U});
    guest.tx.offer_buffer(100, 0);
  }
  SECTION("a receive buffer with no room") {
    guest.rx.describe(guest.rx.used_index(), {0x2000, sizeof(virtio_vsock_hdr), VRING_DESC_F_WRITE, 0});
    REQUIRE(write_all(client.get(), "x"));
  }
  guest.run();
  CHECK(waiting(client) == "last words<end>");
  const Fd refused = guest.connect("CONNECT 7\n");
  guest.run();
  CHECK(waiting(refused) == "<end>");

  guest.reset_driver();
  guest.open();
}

TEST_CASE("a reset of the driver ends streams, but not the dials that waited for it", "[vsock]") {
  RunningGuest guest;
  const Fd old = guest.open().first;
  guest.stop_queues();
  const Fd fresh = guest.connect("CONNECT 8\n");
  guest.run();
  CHECK(waiting(old).empty());
  guest.reset_driver();
  CHECK(waiting(old) == "<end>");
  CHECK(guest.receive_all().at(0).ports.guest == 8);
}

// Both ends of one stream. Each sends its text and then closes its direction, unless the client quits first.
struct Conversation {
  std::string to_guest, to_host;
  std::size_t client_sent = 0, guest_sent = 0, guest_consumed = 0;
  std::string client_got, guest_got;

  Fd client;
  bool quits = false;
  std::optional<Ports> ports;
  std::uint32_t guest_window = 0, device_window = 0, device_forwarded = 0;
  bool guest_shut_down = false, guest_saw_end = false;

  bool is_over() const { return quits ? !client : guest_saw_end && client_got.ends_with("<end>"); }

  Packet packet(Op op, std::uint32_t flags = 0) const {
    return {*ports, op, 0, flags, guest_window, static_cast<std::uint32_t>(guest_consumed)};
  }

  void client_writes(std::size_t most) {
    const std::string_view piece = std::string_view(to_guest).substr(client_sent, most);
    client_sent += std::max<ssize_t>(0, ::send(client.get(), piece.data(), piece.size(), MSG_NOSIGNAL));
    if (client_sent == to_guest.size()) ::shutdown(client.get(), SHUT_WR);
  }

  void guest_writes(fake::Guest& guest) {
    for (int burst = 0; burst < 50 && ports && !guest_shut_down; ++burst) {
      const std::size_t credit = device_window - (guest_sent - device_forwarded);
      const std::string piece = to_host.substr(guest_sent, std::min(credit, fake::Guest::largest_payload));
      guest_sent += piece.size();
      guest.send(packet(Op::data), piece);
      guest_shut_down = guest_sent == to_host.size();
      if (guest_shut_down) guest.send(packet(Op::shutdown, shut_send));
    }
  }

  void guest_receives(fake::Guest& guest, const fake::Received& received) {
    const Packet& header = received.packet;
    device_window = header.buf_alloc;
    device_forwarded = header.fwd_cnt;
    if (header.op == Op::request) {
      ports = header.ports;
      guest.send(packet(Op::response));
    }
    if (header.op == Op::reset || header.flags == shut_both) guest_shut_down = true;
    if (header.op == Op::data) REQUIRE_FALSE(guest_saw_end);
    guest_saw_end = guest_saw_end || (header.flags & shut_send);
    guest_got += received.payload;
    REQUIRE(guest_got.size() - guest_consumed <= guest_window);
  }
};

TEST_CASE("in any order of events, streams arrive whole and within credit, and are freed", "[vsock]") {
  const int seed = GENERATE(range(0, 20));
  CAPTURE(seed);
  std::minstd_rand random(seed + 1);
  const auto text = [&](std::size_t longest) {
    std::string made(random() % longest, '\0');
    for (char& letter : made) letter = static_cast<char>('a' + random() % 26);
    return made;
  };

  RunningGuest guest;
  std::vector<Conversation> all(5);
  for (std::size_t port = 0; port < all.size(); ++port) {
    all[port].to_guest = text(20'000);
    all[port].to_host = text(port == 0 ? 3 * Connection::window : 20'000);
    all[port].guest_window = 100 + random() % 5000;
    all[port].quits = random() % 4 == 0;
    all[port].client = guest.connect(fmt::format("CONNECT {}\n", port));
  }

  for (int step = 0; !std::ranges::all_of(all, &Conversation::is_over); ++step) {
    if (step == 100'000) FAIL("stalled");
    Conversation& one = all[random() % all.size()];
    switch (random() % 7) {
      case 0: one.client_writes(random() % 3000); break;
      case 1:
        if (!one.client_got.ends_with("<end>")) one.client_got += waiting(one.client);
        break;
      case 2: one.guest_writes(guest); break;
      case 3:
        one.guest_consumed = one.guest_got.size();
        if (one.ports) guest.send(one.packet(Op::credit_update));
        break;
      case 4:
        if (one.quits && random() % 8 == 0) one.client = Fd();
        break;
      case 5:
        guest.stop_queues();
        one.client_writes(100);
        guest.run();
        guest.start_queues();
        break;
      default:
        for (const auto& received : guest.receive()) all[received.packet.ports.guest].guest_receives(guest, received);
    }
  }

  for (const Conversation& one : all) {
    if (one.quits) {
      CHECK(one.to_guest.starts_with(one.guest_got));
      guest.run();
      if (one.ports) guest.send(one.packet(Op::reset));
    } else {
      CHECK((one.guest_got == one.to_guest));
      CHECK((cut(one.client_got, '\n').second == one.to_host + "<end>"));
    }
  }
  guest.receive_all();
  CHECK(guest.multiplexer.stream_count() == 0);
}

}  // namespace
}  // namespace envd::vsock
