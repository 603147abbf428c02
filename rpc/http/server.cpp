#include "rpc/http/server.hpp"

#include <sys/socket.h>

#include "base/handover.hpp"
#include "base/log.hpp"
#include "base/runtime.hpp"
#include "rpc/metered_stream.hpp"

namespace envd::http {
namespace {

// How long input is discarded after the last response, so that a client that is still sending gets to read it.
constexpr Duration linger = 10s;
constexpr std::size_t spare_count = 4;
constexpr Duration min_spare_hold_time = 1s;

// Flushes the rest of a response, and gives up only if the client reads nothing for `longest_stall`.
Task<bool> flush_until_stalled(Writer& out) {
  while (true) {
    const std::size_t before = out.unsent();
    const auto flushed = co_await within(longest_stall, out.flush());
    if (flushed) co_return static_cast<bool>(*flushed);
    if (out.unsent() == before) co_return false;
  }
}

Task<> refuse(Wire& wire, const Peer& peer, Error error) {
  RequestHead unknown;
  unknown.headers.add("Connection", "close");
  Http1Exchange exchange(wire, peer, std::move(unknown));
  exchange.respond_error(error);
  co_await flush_until_stalled(wire.out);
}

// Makes closing send a reset: the only way to tell an HTTP/1.0 client that a streamed response is incomplete.
void reset_on_close(const Stream& stream) {
  const ::linger at_once{1, 0};
  ::setsockopt(stream.fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace

class Server::Connection {
 public:
  Connection(Server& server, std::unique_ptr<Stream> stream, Peer from)
      : account{Callers::Caller(server.callers_)},
        wire(std::move(stream)),
        peer(std::move(from)),
        server_(server),
        place_(server.open_.insert(server.open_.end(), this)) {
    wire.in.on_growth = wire.out.on_growth = [this] { account.charge(wire.in.footprint() + wire.out.footprint()); };
    // After a 101 the handler owns the stream, but it is still destroyed before this connection.
    if (auto* layer = dynamic_cast<MeteredStream*>(wire.stream.get())) {
      account.layer_footprint = layer->footprint();
      layer->on_footprint = [this](std::size_t bytes) {
        account.layer_footprint = bytes;
        account.charge(account.own_footprint);
      };
    }
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    server_.open_.erase(place_);
    // A pool job may hold a copy of the descriptor, which would keep the connection open.
    if (wire.stream && !resets) ::shutdown(wire.stream->fd(), SHUT_RDWR);
  }

  // Ends when a connection on a spare descriptor must give it back; a stream could otherwise hold it forever.
  Task<> until_spare_is_wanted() {
    co_await sleep_for(min_spare_hold_time);
    co_await server_.out_of_descriptors_.wait();
  }

  Result<SavedConnection> save() const {
    if (is_refusing) return handover::busy("a request is being refused");
    SavedConnection saved{.peer = peer, .is_trusted = account.caller.is_trusted(), .is_closing = is_closing};
    if (exchange) {
      TRY_LET(answering, exchange->save());
      saved.exchange = std::move(answering);
    }
    if (!wire.stream) return saved;
    TRY_LET(stream, save_stream(*wire.stream));
    saved.stream = std::move(stream);
    if (is_closing) return saved;
    TRY_LET(in, wire.in.save());
    saved.in = std::move(in);
    saved.out = wire.out.save();
    return saved;
  }

  ConnectionAccount account;
  Wire wire;
  Peer peer;
  const Http1Exchange* exchange = nullptr;
  bool is_refusing = false;
  bool is_closing = false;
  bool is_on_spare = false;
  bool resets = false;

 private:
  Server& server_;
  std::list<Connection*>::iterator place_;
};

Server::Server(ServerLimits limits, Handler handler, Http2 http2)
    : limits_(limits),
      handler_(std::move(handler)),
      http2_(http2),
      callers_(limits.unauthenticated, limits.unauthenticated_memory) {
  restock_spares();
}

Server::~Server() = default;

void Server::serve(Fd listener, Wrapper wrap) { listeners_.spawn(accept_all(std::move(listener), std::move(wrap))); }

Task<> Server::drain() {
  listeners_.cancel();
  draining_ = true;
  phase_changed_.notify();
  co_await connections_.until_empty();
}

Task<> Server::retire() {
  listeners_.cancel();
  retiring_ = true;
  phase_changed_.notify();
  co_await connections_.until_empty();
}

Task<> Server::until_retiring() {
  while (!retiring_) co_await phase_changed_.wait();
}

// Ends when an idle connection should close. A new one is about to send a request, so retiring waits for that.
Task<> Server::until_idle_should_close(bool is_new) {
  while (!draining_ && (is_new || !retiring_)) co_await phase_changed_.wait();
  if (!draining_) co_await within(quiet_time, until_draining());
}

Task<> Server::until_draining() {
  while (!draining_) co_await phase_changed_.wait();
}

Result<> Server::admit(const RequestHead& request) const {
  if (callers_.trusted() < limits_.connections || request.path() == "/health") return {};
  return fail(Code::resource_exhausted, "the limit of {} connections is reached", limits_.connections);
}

void Server::restock_spares() {
  while (spares_.size() < spare_count) {
    Fd spare(::open("/", O_PATH | O_CLOEXEC));
    if (!spare) return;
    spares_.push_back(std::move(spare));
  }
}

Task<> Server::accept_all(Fd socket, Wrapper wrap) {
  Pollable listener(std::move(socket));
  while (true) {
    co_await listener.readable();
    restock_spares();
    auto accepted = accept_from(listener.fd());
    const bool needs_spare = !accepted && accepted.error().os_error == EMFILE && !spares_.empty();
    if (needs_spare) {
      spares_.pop_back();
      accepted = accept_from(listener.fd());
    }
    if (accepted) {
      Fd& fd = accepted->socket;
      auto stream = wrap ? wrap(std::move(fd)) : std::make_unique<Stream>(std::move(fd));
      if (stream) connections_.spawn(run(std::move(stream), std::move(accepted->peer), needs_spare));
    } else if (const int error = accepted.error().os_error; error != EAGAIN && error != ECONNABORTED) {
      const bool frees_one = callers_.drop_oldest();
      if (!frees_one) {
        log::warn("cannot accept a connection", {{"error", accepted.error().message}});
        out_of_descriptors_.notify();
      }
      co_await sleep_for(frees_one ? 1ms : 100ms);
    }
  }
}

Task<> Server::run(std::unique_ptr<Stream> stream, Peer peer, bool is_on_spare, std::optional<SavedConnection> saved) {
  if (connections_.size() > limits_.connections) callers_.drop_oldest();
  {
    Connection connection(*this, std::move(stream), std::move(peer));
    connection.is_on_spare = is_on_spare;
    Task<> evicted = connection.account.caller.until_dropped();
    if (is_on_spare) evicted = first_of(std::move(evicted), connection.until_spare_is_wanted());
    Task<> serving = saved ? resume(connection, std::move(*saved)) : serve_requests(connection);
    saved.reset();
    co_await unless(std::move(evicted), std::move(serving));
  }
  restock_spares();
  release_memory_soon();
}

Result<std::vector<SavedConnection>> Server::save(bool waits_for_unauthenticated) const {
  std::vector<SavedConnection> all;
  for (const Connection* connection : open_) {
    auto saved = connection->save();
    if (saved) all.push_back(std::move(*saved));
    if (!saved && (waits_for_unauthenticated || connection->account.caller.is_trusted())) return saved.error();
  }
  return all;
}

Task<> Server::resume_one(SavedConnection saved, Parkable::Table& table) {
  auto stream = saved.stream ? adopt_stream(*saved.stream, table) : std::make_unique<Stream>(Fd());
  Peer peer = saved.peer;
  return run(std::move(stream), std::move(peer), false, std::move(saved));
}

Task<> Server::resume(Connection& connection, SavedConnection saved) {
  Wire& wire = connection.wire;
  wire.in.adopt(std::exchange(saved.in, {}));
  wire.out.adopt(std::exchange(saved.out, {}));
  if (!saved.stream) wire.release();
  if (saved.is_trusted) connection.account.caller.trust();
  bool reusable = !saved.is_closing;
  if (saved.exchange) {
    Http1Exchange exchange(wire, connection.peer, *std::exchange(saved.exchange, std::nullopt));
    reusable = co_await answer(connection, exchange);
  }
  Task<> rest = reusable ? serve_requests(connection) : close(connection);
  co_await rest;
}

Task<> Server::serve_requests(Connection& connection) {
  Wire& wire = connection.wire;
  // A connection adopted after an upgrade may be authenticated already.
  for (bool first = !connection.account.caller.is_trusted(); !draining_; first = false) {
    const Duration timeout = first ? limits_.head_time : limits_.idle_time;
    const auto more = co_await unless(first_of(sleep_for(timeout), until_idle_should_close(first)), wire.in.has_more());
    if (!more) wire.stream->shutdown_write();  // under TLS, this sends close_notify
    if (!more || !*more) co_return;

    if (handover::is_pausing()) co_await handover::until_unpaused();

    if (first && http2_) {
      const auto is_http2 = co_await within(limits_.head_time, wire.in.starts_with("PRI * HTTP/2.0"));
      if (!is_http2) co_return;
      if (*is_http2) {
        const std::unique_ptr<Stream> stream = wire.release();
        co_await http2_(*this, *stream, connection.peer, connection.account);
        co_await lingering_close(*stream, 100ms);
        co_return;
      }
    }

    auto head = co_await within(limits_.head_time, wire.in.read_request(limits_.head_size));
    if (!head) {
      head.emplace(fail(Code::deadline_exceeded, "the head did not arrive within the limit of {} ms",
                        to_millis(limits_.head_time))
                       .with_status(408));
    } else if (*head && first) {
      if (auto admitted = admit(**head); !admitted) head.emplace(std::move(admitted.error()));
    }
    if (!*head) {
      if (head->error().code == Code::canceled) co_return;
      connection.is_refusing = true;
      co_await refuse(wire, connection.peer, head->error());
      break;
    }

    Http1Exchange exchange(wire, connection.peer, std::move(**head));
    const bool reusable = co_await answer(connection, exchange);
    if (!reusable) break;
    release_memory_soon();
    co_await share_loop();
  }
  co_await close(connection);
}

Task<> Server::close(Connection& connection) const {
  const Wire& wire = connection.wire;
  connection.is_refusing = false;
  connection.is_closing = true;
  const Duration timeout = draining_ || connection.is_on_spare ? 100ms : linger;
  if (wire.stream && !connection.resets) co_await lingering_close(*wire.stream, timeout);
}

Task<bool> Server::answer(Connection& connection, Http1Exchange& exchange) {
  Wire& wire = connection.wire;
  const struct Answering {
    const Http1Exchange*& current;
    ~Answering() { current = nullptr; }
  } answering{connection.exchange = &exchange};
  exchange.on_trust_ = [&connection] { connection.account.caller.trust(); };
  if (draining_ || retiring_ || connection.is_on_spare) exchange.keep_alive_ = false;

  if (!exchange.has_returned_) {
    const bool stayed =
        co_await unless(exchange.until_client_disconnects(limits_.half_close_time), call_handler(exchange));
    if (!stayed) co_return false;
  }
  exchange.has_returned_ = true;
  if (!wire.stream) co_return false;
  const bool flushed = co_await flush_until_stalled(wire.out);
  if (!exchange.finished() && exchange.streamed_ && exchange.request().version == 10) {
    connection.resets = true;
    reset_on_close(*wire.stream);
  }
  if (!flushed || !exchange.finished() || !exchange.keep_alive_) co_return false;
  if (wire.in.skip_buffered_body()) co_return true;
  // The response was sent with keep-alive before the request ended, so drain the rest of the body.
  const auto rest = co_await within(linger, wire.in.read_whole_body(Reader::largest_piece));
  co_return rest.has_value() && static_cast<bool>(*rest);
}

Task<> Server::call_handler(Exchange& exchange) {
  std::string failure = "the request got no answer";
  try {
    co_await handler_(exchange);
  } catch (const std::exception& exception) {
    failure = exception.what();
    log::error("a request failed", {{"path", exchange.request().path()}, {"error", failure}});
  }
  if (exchange.status() == 0) exchange.respond_error(Error(Code::internal, failure));
}

}  // namespace envd::http
