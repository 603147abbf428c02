// The vsock device under a guest that sends any packets and overwrites any byte of its rings, beside careless clients.
// An input is a script: each step is a byte that picks it, and then its arguments.
#include "../../unit/vsock/fake_guest.hpp"
#include "base/log.hpp"
#include "fuzz.hpp"

namespace envd::fuzz {
namespace {

class VsockScript {
 public:
  explicit VsockScript(std::string_view input) : rest_(input) {}

  void play() {
    guest_.start_queues();
    while (!rest_.empty()) {
      step();
      REQUIRE(guest_.multiplexer.stream_count() <= max_streams);
    }
    guest_.run();
    REQUIRE(guest_.ram.margins_are_intact());
    check_recovery();
  }

 private:
  static constexpr std::size_t max_streams = 4;

  std::string_view bytes(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::uint8_t byte() { return rest_.empty() ? 0 : bytes(1).front(); }
  // Small, or just short of wrapping.
  std::uint32_t number() { return static_cast<std::uint32_t>(static_cast<std::int8_t>(byte())); }
  Fd& client() { return clients_[byte() % clients_.size()]; }

  void step() {
    std::array<char, 4096> scratch{};
    switch (byte() % 10) {
      case 0: offer_packet(); break;
      case 1: overwrite_memory(); break;
      case 2: guest_.run(); break;
      case 3: receive(); break;
      case 4: client() = guest_.connect("CONNECT 0\n"); break;
      case 5: ::send(client().get(), scratch.data(), 600, MSG_NOSIGNAL); break;
      case 6: ::recv(client().get(), scratch.data(), scratch.size(), 0); break;
      case 7: {
        const int socket = client().get();
        ::shutdown(socket, byte() % 3);
        break;
      }
      case 8: guest_.reset_driver(); break;
      default: guest_.stop_queues(); guest_.start_queues();
    }
    if (!guest_.accepted.empty()) clients_.back() = std::move(std::exchange(guest_.accepted, {}).back());
  }

  void offer_packet() {
    const std::uint8_t port = byte();  // an odd value picks one of the host's first ephemeral ports
    const vsock::Ports ports{.host = port % 2 != 0 ? (1U << 30) + port / 2 % 8 : port / 2 % 4U};
    const vsock::Packet packet{ports, vsock::Op{byte()}, 0, number(), number() * 16, number()};
    guest_.offer(packet, std::string(byte(), 'x'));
  }

  // Overwrites guest memory in the rings or the first buffer of either queue.
  void overwrite_memory() {
    const std::uint8_t where = byte();
    const std::size_t base = (where % 2 != 0 ? guest_.tx.base : guest_.rx.base) + (where & 2) * 0x80;
    char* const target = guest_.ram.at(base + byte());
    bytes(1 + where / 4 % 8).copy(target, 8);
    is_tampered_ = true;
  }

  void receive() {
    for (const auto& [packet, payload] : guest_.receive()) {
      if (is_tampered_) continue;
      REQUIRE(packet.op >= vsock::Op::request && packet.op <= vsock::Op::credit_update);
      REQUIRE(packet.length == payload.size() && (packet.op == vsock::Op::data) == !payload.empty());
    }
  }

  // Whatever went before, nothing outlives its client and a reset, and a new dial gets through.
  void check_recovery() {
    clients_ = {};
    guest_.accepted.clear();
    guest_.reset_driver();
    guest_.run();
    REQUIRE(guest_.multiplexer.stream_count() == 0);
    const Fd fresh = guest_.connect("CONNECT 9\n");
    const auto received = guest_.receive();
    REQUIRE(received.size() == 1 && received[0].packet.op == vsock::Op::request && received[0].packet.ports.guest == 9);
  }

  std::string_view rest_;
  vsock::fake::Guest guest_{max_streams};
  std::array<Fd, max_streams + 2> clients_;
  bool is_tampered_ = false;
};

void check_vsock(std::string_view input) {
  log::set_level(log::Level::error);
  VsockScript(input).play();
}

const Target vsock_target("vsock", check_vsock);

}  // namespace
}  // namespace envd::fuzz
