#include "bridge/http2/connection.hpp"

#include "base/runtime.hpp"
#include "bridge/http2/exchange.hpp"

namespace envd::bridge::http2 {
namespace {

constexpr std::size_t read_size = 128 << 10;
// Timeout for a peer that does not acknowledge the PING after our GOAWAY, or does not read the last frames.
constexpr Duration close_timeout = 1s;
// A client that polls is never idle for long, and would keep a replaced process alive. After this time, the idle
// timeout becomes very short.
constexpr Duration retirement_grace = 30s;

class Connection {
 public:
  Connection(http::Server& server, Stream& stream, const Peer& peer, http::Server::ConnectionAccount& account)
      : server_(server), stream_(stream), peer_(peer), account_(account), session_(server.limits().head_size) {}

  Task<> run() {
    co_await first_of(first_of(read(), write()), first_of(until_timed_out(), close_at_drain()));
    // If the last frames were sent, wait briefly for handlers that are still running after their response.
    if (!session_.is_over()) co_return;
    ended_.notify();
    co_await within(close_timeout, requests_.until_empty());
  }

 private:
  Task<> read() {
    for (bool is_open = true; is_open;) {
      const Transfer got = receive();
      is_open = got.bytes > 0 || got.would_block();
      for (auto& stream : session_.take_requests()) requests_.spawn(answer(std::move(stream)));
      account_.charge(session_.footprint() + sending_);
      if (session_.head_began()) changed_.notify();
      if (got.would_block()) {
        co_await stream_.readable();
      } else {
        co_await next_turn();  // let handlers consume and account for this input before reading more
      }
    }
  }

  // An idle connection holds no buffer.
  Transfer receive() {
    Buffer buffer(read_size);
    const Transfer got = stream_.try_read(buffer.space());
    if (got.bytes > 0) session_.receive(buffer.first(got.bytes));
    return got;
  }

  Task<> write() {
    while (!session_.is_over()) {
      const std::string output = session_.take_output();
      sending_ = output.capacity();
      account_.charge(session_.footprint() + sending_);
      if (output.empty() && !session_.is_over()) {
        co_await session_.has_output.wait();
      } else if (const Result<> written = co_await stream_.write(output); !written) {
        co_return;
      }
      co_await share_loop();
    }
  }

  // Ends when a head has taken too long, or the connection has been idle for too long.
  Task<> until_timed_out() {
    const http::ServerLimits& limits = server_.limits();
    for (;;) {
      TimePoint deadline = open_requests_ > 0 ? TimePoint::max() : idle_since_ + idle_time_;
      if (!has_served_) deadline = idle_since_ + limits.head_time;
      if (const auto began = session_.head_began()) deadline = std::min(deadline, *began + limits.head_time);
      if (Clock::now() >= deadline) break;
      co_await first_of(sleep_until(deadline), changed_.next());
    }
    session_.close_now();
    co_await sleep_for(close_timeout);
  }

  // Python's h2 treats any GOAWAY as the end of its open streams, so after a reload only shorten the idle timeout.
  Task<> shorten_idle_time_on_retire() {
    co_await server_.until_retiring();
    idle_time_ = http::Server::quiet_time;
    changed_.notify();
    co_await sleep_for(retirement_grace);
    idle_time_ = 50ms;
    changed_.notify();
    co_await forever();
  }

  Task<> close_at_drain() {
    co_await first_of(server_.until_draining(), shorten_idle_time_on_retire());
    session_.close_gracefully();
    co_await sleep_for(close_timeout);
    while (open_requests_ > 0) co_await changed_.wait();
    session_.close_now();
    co_await forever();
  }

  Task<> answer(std::shared_ptr<StreamState> stream) {
    has_served_ = true;
    ++open_requests_;
    {
      http::Callers::Caller caller(server_.callers());
      co_await unless(first_of(caller.until_dropped(), until_unanswerable(*stream)), run_exchange(*stream, caller));
    }
    if (!stream->answer_sent) session_.reset(*stream);
    if (--open_requests_ == 0) {
      idle_since_ = Clock::now();
      changed_.notify();
    }
    release_memory_soon();
  }

  Task<> until_unanswerable(const StreamState& stream) {
    co_await ended_.wait();
    if (stream.answer_sent) co_await forever();
  }

  Task<> run_exchange(StreamState& stream, http::Callers::Caller& caller) {
    Result<Request> request = std::move(stream.head).finish(stream.has_body);
    const Result<> admitted = request ? server_.admit(request->head) : request.error();
    Exchange exchange(session_, stream, peer_, request ? std::move(*request) : Request(), caller, account_.caller);
    if (!admitted) exchange.respond_error(admitted.error());
    co_await unless(exchange.until_client_disconnects(), handle(exchange));
  }

  Task<> handle(Exchange& exchange) {
    if (exchange.status() == 0) co_await server_.call_handler(exchange);
    co_await exchange.conclude();
  }

  http::Server& server_;
  Stream& stream_;
  const Peer& peer_;
  http::Server::ConnectionAccount& account_;
  Session session_;
  std::size_t sending_ = 0;
  std::size_t open_requests_ = 0;
  bool has_served_ = false;
  TimePoint idle_since_ = Clock::now();
  Duration idle_time_ = server_.limits().idle_time;
  Event changed_;
  Event ended_;
  TaskGroup requests_;
};

}  // namespace

Task<> serve(http::Server& server, Stream& stream, const Peer& peer, http::Server::ConnectionAccount& account) {
  Connection connection(server, stream, peer, account);
  co_await connection.run();
}

}  // namespace envd::bridge::http2
