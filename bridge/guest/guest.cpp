#include "bridge/guest/guest.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "bridge/metrics/metrics.hpp"
#include "bridge/tls/tls.hpp"
#include "rpc/socket.hpp"
#include "rpc/tunnel.hpp"

namespace envd::bridge {
namespace {

// The keep-alive timeout is short, because a snapshot breaks connections silently, and a request lost on one cannot be
// retried. Reuse mostly benefits bursts of calls.
constexpr Duration idle_life = 2s;
constexpr std::size_t max_idle = 16;
constexpr Duration linger = 2s;
constexpr Duration time_to_deliver = 30s;
constexpr std::size_t max_closing = 256;
constexpr std::size_t largest_answer = 64 << 10;
constexpr std::string_view opening_tunnel = "opening the tunnel";

Error unexpected(int status) { return fail(Code::unavailable, "{}: the agent answered {}", opening_tunnel, status); }

Error no_answer(std::string_view stage, Duration limit) {
  return fail(Code::deadline_exceeded, "{}: nothing came in {} ms", stage, to_millis(limit));
}

// `owner` keeps `closing` alive.
Task<> close_later([[maybe_unused]] std::shared_ptr<Guest> owner, std::unique_ptr<Stream> layers, Stream& socket,
                   std::size_t& closing) {
  ++closing;
  co_await lingering_close(socket, linger);
  layers.reset();
  --closing;
}

}  // namespace

Link::Link(std::shared_ptr<Guest> guest, std::unique_ptr<http::Client> client)
    : guest_(std::move(guest)),
      client_(std::move(client)),
      socket_(static_cast<ParkableStream*>(client_->wire().stream.get())) {}

Link::~Link() {
  if (guest_) guest_->take_back(*this);
}

void Link::make_parkable(http::RequestHead& request) {
  request.headers.set(connection_header, guest_->parking_.enter(socket_->parkable()));
}

Stream& Link::upgrade() {
  may_keep_ = false;
  upgraded_ = client_->wire().release();
  return *upgraded_;
}

Result<RawLink> Link::release() {
  may_keep_ = false;
  TRY_LET(socket, duplicate(socket_->fd()));
  // With a Unix socket's default send buffer, the two ends would spend their time waking each other.
  constexpr int room = 1 << 20;
  if (guest_->address().kind != Address::Kind::tcp)
    ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  RawLink raw{std::move(socket), client_->wire().in.release()};
  client_.reset();
  guest_.reset();
  return raw;
}

std::pair<Fd, Parkable::State> Link::detach(Fd replacement) {
  may_keep_ = false;
  is_given_away_ = !replacement;
  return socket_->parkable().detach(std::move(replacement));
}

Link Guest::adopt(Fd socket, const Parkable::State& state) {
  auto stream = std::make_unique<ParkableStream>(std::move(socket));
  parking_.adopt(stream->parkable(), state);
  return {shared_from_this(), std::make_unique<http::Client>(std::move(stream))};
}

void Guest::take_back(Link& link) {
  if (link.may_keep_ && !retired_ && !link.socket_->is_parked() && idle_.size() < max_idle &&
      link.client_->reusable()) {
    idle_.push_back({std::move(link.client_), Clock::now() + idle_life});
    if (expiry_.size() == 0) expiry_.spawn(expire_idle());
  } else if (closing_ < max_closing && !link.is_given_away_) {
    std::unique_ptr<Stream> layers = std::move(link.upgraded_ ? link.upgraded_ : link.client_->wire().stream);
    if (link.has_tls_) layers->shutdown_write();  // without close_notify, servers log an error
    spawn(close_later(shared_from_this(), std::move(layers), *link.socket_, closing_));
  }
}

Task<> Guest::expire_idle() {
  while (!idle_.empty()) {
    co_await sleep_until(idle_.front().until);
    std::erase_if(idle_, [now = Clock::now()](const Idle& idle) { return idle.until <= now; });
  }
}

Task<Result<Link>> Guest::dial_once(Duration limit) {
  CO_TRY_LET(stream, co_await dialer_.dial(limit));
  ++metrics().guest_connections;
  unreachable_ = false;
  auto parkable = std::make_unique<ParkableStream>(stream->exchange(Fd()));
  co_return Link(shared_from_this(), std::make_unique<http::Client>(std::move(parkable)));
}

// Retries, since a VMM briefly refuses or drops connections around a snapshot. An unreachable guest gets one try.
Task<Result<Link>> Guest::dial_with_retries() {
  const TimePoint last_try = Clock::now() + timeout_ / 2;
  for (Duration pause = 5ms;; pause = std::min<Duration>(pause * 2, 200ms)) {
    Result<Link> link = co_await dial_once(timeout_ / 3);
    if (!link && Clock::now() >= last_try) unreachable_ = true;
    if (!link && unreachable_) failed_dial_.notify();
    if (link || unreachable_) co_return std::move(link);
    co_await sleep_for(pause);
  }
}

// A dial that a snapshot interrupts is repeated after it.
Task<Result<Link>> Guest::dial_when_unparked() {
  while (true) {
    co_await parking_.until_unparked();
    if (retired_) co_return fail(Code::unavailable, "its connections were reset");
    std::optional<Result<Link>> link = co_await unless(parking_.until_parked(), dial_with_retries());
    if (link && !parking_.is_parked()) co_return std::move(*link);
    if (link && *link) (*link)->may_keep_ = false;
  }
}

Task<Result<Link>> Guest::connect() {
  while (!idle_.empty()) {
    std::unique_ptr<http::Client> client = std::move(idle_.back().client);
    idle_.pop_back();
    Link link(shared_from_this(), std::move(client));
    if (link.client().reusable()) co_return std::move(link);
    link.may_keep_ = false;
  }
  co_return co_await dial_when_unparked();
}

// The timer restarts after connections are unparked, since they may stay parked for any time.
Task<> Guest::sleep_unless_parked(Duration duration) {
  for (bool slept = false; !slept;) {
    co_await parking_.until_unparked();
    slept = co_await unless(parking_.until_parked(), sleep_for(duration));
  }
}

Task<Result<int>> Guest::ask_to_upgrade(Link& link, http::RequestHead request, std::string_view protocol,
                                        std::string_view token) {
  link.may_keep_ = false;
  request.headers.add("Connection", "Upgrade");
  request.headers.add("Upgrade", protocol);
  request.headers.add("X-Access-Token", token);
  Task<> given_up = link.socket_->parkable().id().empty() ? sleep_for(timeout_) : sleep_unless_parked(timeout_);
  auto answer = co_await unless(std::move(given_up), link.client().fetch(std::move(request), "", largest_answer));
  if (!answer) co_return no_answer(opening_tunnel, timeout_);
  if (!*answer) co_return answer->error().with_context(opening_tunnel);
  co_return (*answer)->head.status;
}

Task<Result<Link>> Guest::upgrade(std::string target, std::string_view protocol, std::string_view token) {
  CO_TRY_LET(link, co_await dial_once(timeout_));
  http::RequestHead request{"POST", std::move(target)};
  CO_TRY_LET(status, co_await ask_to_upgrade(link, std::move(request), protocol, token));
  if (status != 101) co_return unexpected(status);
  co_return std::move(link);
}

Task<Result<Tunnel>> Guest::open_tunnel(std::uint16_t port, std::string access_token) {
  CO_TRY_LET(link, co_await dial_when_unparked());
  http::RequestHead request{"GET", fmt::format("/tunnel?port={}", port)};
  link.make_parkable(request);
  CO_TRY_LET(status, co_await ask_to_upgrade(link, std::move(request), tunnel_protocol, access_token));
  switch (status) {
    case 101: break;
    case 403: co_return TunnelRefusal::port_reserved;
    case 429: co_return TunnelRefusal::too_many_connections;
    case 502: co_return TunnelRefusal::port_closed;
    default: co_return unexpected(status);
  }
  link.client_ = std::make_unique<http::Client>(std::make_unique<TunnelStream>(link.client().wire().release()));
  co_return std::move(link);
}

Task<Result<>> Guest::start_tls(Link& tunnel, std::string server_name) {
  constexpr std::string_view stage = "starting TLS, as httpsPorts asks";
  TlsAttempt attempt = connect_unverified(tunnel.client().wire().release(), std::move(server_name));
  tunnel.client_ = std::make_unique<http::Client>(std::move(attempt.stream));
  const auto shaken = co_await unless(sleep_unless_parked(timeout_), std::move(attempt.handshake));
  if (!shaken) co_return no_answer(stage, timeout_);
  if (!*shaken) co_return shaken->error().with_context(stage);
  tunnel.has_tls_ = true;
  co_return {};
}

Task<Result<http::Response>> Guest::ask(std::string method, std::string target, std::string_view token,
                                        std::string body, Duration limit) {
  constexpr std::string_view stage = "waiting for the answer";
  http::RequestHead request{std::move(method), std::move(target)};
  if (!token.empty()) request.headers.add("X-Access-Token", token);
  const TimePoint deadline = Clock::now() + limit;
  CO_TRY_LET(link, co_await dial_once(limit));
  link.may_keep_ = false;
  auto answer = co_await unless(sleep_until(deadline), link.client().fetch(std::move(request), body, largest_answer));
  if (!answer) co_return no_answer(stage, limit);
  if (!*answer) co_return answer->error().with_context(stage);
  co_return std::move(*answer);
}

Task<Result<>> Guest::probe() {
  CO_TRY(co_await ask("GET", "/health", "", "", timeout_));
  co_return {};
}

Task<Result<>> Guest::check_listening() {
  CO_TRY(co_await dialer_.dial(timeout_));
  co_return {};
}

void Guest::note_answer() {
  health_ = {};
  health_known_at_ = Clock::now();
}

Task<Error> Guest::until_unresponsive() {
  const Duration interval = timeout_ / 2;
  while (true) {
    co_await sleep_unless_parked(interval);
    const Mutex::Lock lock = co_await probing_.lock();
    if (Clock::now() - health_known_at_ >= interval) {
      const std::optional<Result<>> answered = co_await unless(parking_.until_parked(), probe());
      health_ = answered.value_or(Result<>());
      health_known_at_ = Clock::now();
    }
    if (!health_) co_return health_.error().with_context("the agent does not answer /health either");
  }
}

Task<> Guest::park(std::string token) {
  drop_idle_connections();
  return parking_.park(std::move(token), timeout_);
}

void Guest::note_reset() {
  parking_.note_reset();
  reset_.notify();
}

void Guest::retire() {
  retired_ = true;
  retired_while_parked_ = parking_.is_parked();
  parking_.abandon();
  drop_idle_connections();
  retirement_.notify();
}

Task<> Guest::until_retired() {
  while (!retired_) co_await retirement_.wait();
}

Task<> Guest::until_cut_off() {
  co_await until_retired();
  if (retired_while_parked_) co_await sleep_for(time_to_deliver);
}

}  // namespace envd::bridge
