#include "rpc/http/server.hpp"

#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/runtime.hpp"
#include "rpc/metered_stream.hpp"

namespace envd::http {
namespace {

// How long input is discarded after the last answer, so that a client that is still sending gets to read it.
constexpr Duration linger = 10s;
constexpr Duration longest_stall = 2min;
constexpr std::size_t spare_count = 4;
constexpr Duration spare_loan = 1s;

// Sends what is left of an answer, for as long as the client takes any of it.
Task<bool> flush_patiently(Writer& out) {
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
  Exchange exchange(wire, peer, std::move(unknown));
  exchange.respond_error(error);
  co_await flush_patiently(wire.out);
}

// Makes closing send a reset: the only way to tell an HTTP/1.0 client that a streamed answer is not whole.
void reset_on_close(const Stream& stream) {
  const ::linger at_once{1, 0};
  ::setsockopt(stream.fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

// Under a low limit, strangers could otherwise leave no descriptors for anyone's pipes and files.
std::size_t descriptors_for_strangers() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 4;
}

}  // namespace

// A connection, and its place among the strangers until it proves a token.
class Server::Connection {
 public:
  Connection(Server& server, std::unique_ptr<Stream> stream, Peer from)
      : wire(std::move(stream)), peer(std::move(from)), server_(server) {
    place_ = server.strangers_.insert(server.strangers_.end(), this);
    wire.in.on_growth = wire.out.on_growth = [this] { charge(); };
    // After an upgrade the stream is the handler's, which still ends before this does.
    if (auto* layer = dynamic_cast<MeteredStream*>(wire.stream.get())) {
      layer_footprint_ = layer->footprint();
      layer->on_footprint = [this](std::size_t bytes) {
        layer_footprint_ = bytes;
        charge();
      };
    }
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    leave_strangers();
    // A pool job may hold a copy of the descriptor, which would keep the connection open.
    if (wire.stream && !resets) ::shutdown(wire.stream->fd(), SHUT_RDWR);
  }

  void leave_strangers() {
    if (!place_) return;
    server_.strangers_.erase(*std::exchange(place_, std::nullopt));
    server_.stranger_memory_ -= charged_;
  }

  void drop() {
    leave_strangers();
    is_dropped_ = true;
    dropped_.notify();
  }

  Task<> until_dropped() {
    while (!is_dropped_) co_await dropped_.wait();
  }

  // A stream could otherwise keep it for good.
  Task<> until_spare_is_wanted() {
    co_await sleep_for(spare_loan);
    co_await server_.out_of_descriptors_.wait();
  }

  std::size_t charged() const { return charged_; }

  Wire wire;
  Peer peer;
  bool is_on_spare = false;
  bool is_trusted = false;
  bool resets = false;

 private:
  void charge() {
    constexpr std::size_t bookkeeping = 3 << 10;  // this object, its coroutines and its timer
    if (!place_) return;
    server_.stranger_memory_ -= charged_;
    charged_ = bookkeeping + layer_footprint_ + wire.in.footprint() + wire.out.footprint();
    server_.stranger_memory_ += charged_;
    while (server_.stranger_memory_ > server_.limits_.stranger_memory) server_.drop_large_stranger();
  }

  Server& server_;
  std::optional<std::list<Connection*>::iterator> place_;
  std::size_t charged_ = 0;
  std::size_t layer_footprint_ = 0;
  bool is_dropped_ = false;
  Event dropped_;
};

Server::Server(ServerLimits limits, Handler handler) : limits_(limits), handler_(std::move(handler)) {
  restock_spares();
}

Server::~Server() = default;

void Server::serve(Fd listener, Wrapper wrap) { listeners_.spawn(accept_all(std::move(listener), std::move(wrap))); }

Task<> Server::drain() {
  listeners_.cancel();
  draining_ = true;
  drain_began_.notify();
  co_await connections_.until_empty();
}

bool Server::drop_oldest_stranger() {
  if (strangers_.empty()) return false;
  strangers_.front()->drop();
  return true;
}

// The oldest of those that hold half the average or more. If age alone decided, a few large bodies would push out every
// caller whose token is still on its way; if size alone, a crowd of small ones would keep out every large /init.
void Server::drop_large_stranger() {
  const std::size_t least = stranger_memory_ / strangers_.size() / 2;
  (*std::ranges::find_if(strangers_, [least](const Connection* one) { return one->charged() >= least; }))->drop();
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
      const bool frees_one = drop_oldest_stranger();
      if (!frees_one) {
        log::warn("cannot accept a connection", {{"error", accepted.error().message}});
        out_of_descriptors_.notify();
      }
      co_await sleep_for(frees_one ? 1ms : 100ms);
    }
  }
}

Task<> Server::run(std::unique_ptr<Stream> stream, Peer peer, bool is_on_spare) {
  const std::size_t most_strangers = std::min(limits_.strangers, descriptors_for_strangers());
  if (strangers_.size() >= most_strangers || connections_.size() > limits_.connections) drop_oldest_stranger();
  {
    Connection connection(*this, std::move(stream), std::move(peer));
    connection.is_on_spare = is_on_spare;
    Task<> ousted = connection.until_dropped();
    if (is_on_spare) ousted = first_of(std::move(ousted), connection.until_spare_is_wanted());
    co_await unless(std::move(ousted), converse(connection));
    if (!connection.is_trusted) freed_by_strangers_ += connection.charged();
  }
  // The holes that one crowd leaves may not fit what the next one needs, so the heap could grow to twice the budget.
  if (freed_by_strangers_ > limits_.stranger_memory / 8) {
    freed_by_strangers_ = 0;
    release_memory();
  }
  restock_spares();
  release_memory_soon();
}

Task<> Server::converse(Connection& connection) {
  Wire& wire = connection.wire;
  for (bool first = true; !draining_; first = false) {
    const Duration patience = first ? limits_.head_time : limits_.idle_time;
    const auto more = co_await unless(first_of(sleep_for(patience), drain_began_.next()), wire.in.has_more());
    if (!more) wire.stream->shutdown_write();  // under TLS, that sends the closure alert
    if (!more || !*more) co_return;

    auto head = co_await within(limits_.head_time, wire.in.read_request(limits_.head_size));
    if (!head) {
      head.emplace(fail(Code::deadline_exceeded, "the head did not arrive within the limit of {} ms",
                        to_millis(limits_.head_time))
                       .with_status(408));
    } else if (*head && first && connections_.size() >= strangers_.size() + limits_.connections &&
               (*head)->path() != "/health") {
      head.emplace(fail(Code::resource_exhausted, "the limit of {} connections is reached", limits_.connections));
    }
    if (!*head) {
      if (head->error().code == Code::canceled) co_return;
      co_await refuse(wire, connection.peer, head->error());
      break;
    }

    const bool reusable = co_await answer(connection, std::move(**head));
    if (!reusable) break;
    release_memory_soon();
    co_await share_loop();
  }
  const Duration patience = draining_ || connection.is_on_spare ? 100ms : linger;
  if (wire.stream && !connection.resets) co_await close_gently(*wire.stream, patience);
}

Task<bool> Server::answer(Connection& connection, RequestHead head) {
  Wire& wire = connection.wire;
  Exchange exchange(wire, connection.peer, std::move(head));
  exchange.on_trust_ = [&connection] {
    connection.is_trusted = true;
    connection.leave_strangers();
  };
  if (draining_ || connection.is_on_spare) exchange.keep_alive_ = false;

  const bool stayed = co_await unless(exchange.until_client_leaves(limits_.half_close_time), call_handler(exchange));
  if (!stayed || !wire.stream) co_return false;
  const bool flushed = co_await flush_patiently(wire.out);
  if (!exchange.finished() && exchange.streamed_ && exchange.request().version == 10) {
    connection.resets = true;
    reset_on_close(*wire.stream);
  }
  if (!flushed || !exchange.finished() || !exchange.keep_alive_) co_return false;
  if (wire.in.skip_buffered_body()) co_return true;
  // An answer that came before the end of the request has promised to keep the connection all the same.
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
