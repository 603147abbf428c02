#include "bridge/guest/dialer.hpp"

#include <list>

#include "base/loop.hpp"
#include "base/task_group.hpp"
#include "rpc/hvsock.hpp"
#include "rpc/socket.hpp"

namespace envd::bridge {
namespace {

using Connection = Result<std::unique_ptr<Stream>>;

// A burst of dials queues here, where cancelling is harmless, and not in the guest's accept queue.
constexpr std::size_t handshakes_at_once = 64;
// A VMM may drop a handshake and never reply, as Firecracker does during a snapshot.
constexpr Duration presumed_lost = 5s;
constexpr std::size_t max_abandoned = 2048;

// Shared by the task that waits for the VMM's reply and by the caller, which may be cancelled first.
struct Handshake {
  std::unique_ptr<Stream> stream;
  std::optional<Result<>> outcome;
  Event ended;
  Event evicted;
};

struct Handshakes {
  TaskGroup running;
  std::list<std::weak_ptr<Handshake>> abandoned;  // oldest first
};

// Never destroyed, like the event loop.
Handshakes& all_handshakes() {
  static auto* const all = new Handshakes;
  return *all;
}

// Records a handshake whose caller gave up. Past `max_abandoned` the oldest is closed, to bound open descriptors.
struct AbandonOnExit {
  explicit AbandonOnExit(std::shared_ptr<Handshake> of) : handshake(std::move(of)) {}
  AbandonOnExit(const AbandonOnExit&) = delete;
  AbandonOnExit& operator=(const AbandonOnExit&) = delete;
  ~AbandonOnExit() {
    if (handshake->outcome) return;
    auto& abandoned = all_handshakes().abandoned;
    std::erase_if(abandoned, [](const std::weak_ptr<Handshake>& each) { return each.expired(); });
    abandoned.push_back(handshake);
    if (abandoned.size() <= max_abandoned) return;
    abandoned.front().lock()->evicted.notify();
    abandoned.pop_front();
  }

  std::shared_ptr<Handshake> handshake;
};

// `owner` keeps the slot's throttle alive.
Task<> complete(std::shared_ptr<Handshake> handshake, std::uint32_t port,
                [[maybe_unused]] std::shared_ptr<Throttle> owner, Throttle::Slot slot) {
  const Throttle::Slot held = std::move(slot);
  handshake->outcome = co_await unless(handshake->evicted.next(), hvsock_handshake(*handshake->stream, port));
  handshake->ended.notify();
}

Task<Connection> connect_to(Address address, Duration limit) {
  Connection connection = co_await dial(address, limit);
  if (!connection) connection.error().message.erase(0, address.to_string().size() + 2);
  co_return std::move(connection);
}

}  // namespace

Dialer::Dialer(Address address)
    : address_(std::move(address)), handshakes_(std::make_shared<Throttle>(handshakes_at_once, presumed_lost)) {}

Task<Connection> Dialer::dial(Duration limit) const {
  return address_.kind == Address::Kind::hvsock ? dial_hvsock(limit) : connect_to(address_, limit);
}

Task<Connection> Dialer::dial_hvsock(Duration limit) const {
  constexpr std::string_view stage = "vsock handshake";
  const auto timed_out = [&] { return os_error(ETIMEDOUT, "{}", stage).with_code(Code::unavailable); };
  const TimePoint deadline = Clock::now() + limit;
  std::optional<Throttle::Slot> slot = co_await unless(sleep_until(deadline), handshakes_->enter());
  if (!slot) co_return timed_out();

  const Address socket{.kind = Address::Kind::unix_socket, .host = address_.host};
  CO_TRY_LET(stream, co_await connect_to(socket, deadline - Clock::now()));
  const auto handshake = std::make_shared<Handshake>();
  handshake->stream = std::move(stream);
  const AbandonOnExit guard(handshake);
  all_handshakes().running.spawn(complete(handshake, address_.port, handshakes_, std::move(*slot)));
  if (!handshake->outcome) co_await first_of(handshake->ended.next(), sleep_until(deadline));

  if (!handshake->outcome) co_return timed_out();
  if (const Result<>& outcome = *handshake->outcome; !outcome) {
    co_return outcome.error().with_context(stage).with_code(Code::unavailable);
  }
  co_return std::move(handshake->stream);
}

Task<> until_handshakes_end() { return all_handshakes().running.until_empty(); }

}  // namespace envd::bridge
