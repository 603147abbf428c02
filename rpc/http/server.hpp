#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "base/task_group.hpp"
#include "rpc/http/callers.hpp"
#include "rpc/http/http1_exchange.hpp"

namespace envd::http {

struct ServerLimits {
  std::size_t head_size = 64 << 10;
  Duration head_time = 30s;
  Duration idle_time = 640s;  // longer than that of any proxy in front
  // End-of-file before a response may only be a half-close, as from `nc`. The response has this long to make progress.
  Duration half_close_time = 1s;
  std::size_t connections = 8192;
  // Limits on unauthenticated connections. Past either one, an old connection is dropped.
  std::size_t unauthenticated = 1024;
  std::size_t unauthenticated_memory = 4 << 20;
};

// An HTTP/1.1 server on any number of listeners, which can be given HTTP/2 too. A handler is cancelled when its client
// disconnects.
class Server {
 public:
  using Handler = std::function<Task<>(Exchange&)>;
  // Makes the stream for an accepted socket, for TLS. It may return null to reject the socket. The memory of a
  // MeteredStream counts towards `unauthenticated_memory`.
  using Wrapper = std::function<std::unique_ptr<Stream>(Fd)>;

  // A connection's authentication state and memory accounting.
  struct ConnectionAccount {
    void charge(std::size_t bytes) { caller.charge(layer_footprint + (own_footprint = bytes)); }

    Callers::Caller caller;
    std::size_t layer_footprint = 0;  // TLS
    std::size_t own_footprint = 0;
  };
  // Serves a connection that has begun with HTTP/2's preface, which is how it begins after ALPN too.
  using Http2 = Task<> (*)(Server&, Stream&, const Peer&, ConnectionAccount&);

  Server(ServerLimits limits, Handler handler, Http2 http2 = nullptr);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  void serve(Fd listener, Wrapper wrap = {});
  // Serves a stream that came some other way, such as a tunnel, until it closes.
  Task<> serve_one(std::unique_ptr<Stream> stream) { return run(std::move(stream), {}); }
  // Serves a connection that another process has accepted.
  void serve_accepted(std::unique_ptr<Stream> stream, Peer peer) {
    connections_.spawn(run(std::move(stream), std::move(peer)));
  }
  // Closes the listeners and idle connections, and waits for the requests under way.
  Task<> drain();
  // Closes the listeners, and each connection after its next response or `quiet_time` idle, so that no request is lost.
  Task<> retire();
  static constexpr Duration quiet_time = 2s;
  std::size_t connections() const { return connections_.size(); }

  // For an upgrade of the agent. An unauthenticated connection that cannot be saved delays the upgrade only if
  // `waits_for_unauthenticated`, and is otherwise dropped.
  Result<std::vector<SavedConnection>> save(bool waits_for_unauthenticated) const;
  void adopt(SavedConnection saved, Parkable::Table& table) { connections_.spawn(resume_one(std::move(saved), table)); }
  Task<> resume_one(SavedConnection saved, Parkable::Table& table);

  // For HTTP/2.
  const ServerLimits& limits() const { return limits_; }
  Callers& callers() { return callers_; }
  // Whether there is room for another connection or stream.
  Result<> admit(const RequestHead& request) const;
  Task<> call_handler(Exchange& exchange);
  Task<> until_draining();
  Task<> until_retiring();

 private:
  class Connection;

  Task<> accept_all(Fd socket, Wrapper wrap);
  Task<> run(std::unique_ptr<Stream> stream, Peer peer, bool is_on_spare = false,
             std::optional<SavedConnection> saved = {});
  Task<> until_idle_should_close(bool is_new);
  Task<> serve_requests(Connection& connection);
  Task<> resume(Connection& connection, SavedConnection saved);
  Task<> close(Connection& connection) const;
  Task<bool> answer(Connection& connection, Http1Exchange& exchange);
  void restock_spares();

  ServerLimits limits_;
  Handler handler_;
  Http2 http2_;
  Callers callers_;
  std::list<Connection*> open_;
  std::vector<Fd> spares_;  // closed on EMFILE, so that /health and a kill can still be accepted
  Event out_of_descriptors_;
  bool draining_ = false;
  bool retiring_ = false;
  Event phase_changed_;
  TaskGroup connections_;
  TaskGroup listeners_;
};

}  // namespace envd::http
