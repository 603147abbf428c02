#include "bridge/proxy/forward.hpp"

#include <fcntl.h>

#include "base/text.hpp"
#include "bridge/metrics/metrics.hpp"
#include "bridge/proxy/headers.hpp"
#include "rpc/http/http1_exchange.hpp"
#include "rpc/http/relaying.hpp"
#include "rpc/tunnel.hpp"

namespace envd::bridge {
namespace {

constexpr int pipe_size = 1 << 20;
// How long a guest may stay idle after an upgraded client's EOF, since a half-close looks the same as a disconnect.
constexpr Duration half_close_timeout = 30s;

// Returns a pipe for splice(2), but only for a large body of known size between plain sockets, since Linux limits each
// user's total pipe buffer size.
std::optional<Pipe> pipe_for(std::optional<std::uint64_t> size, http::Exchange& exchange, http::Client& client) {
  const http::Http1Exchange* own_connection = exchange.http1();
  if (size < pipe_size || !own_connection || !own_connection->can_splice() || !client.wire().stream->is_plain())
    return std::nullopt;
  Result<Pipe> pipe = make_pipe();
  if (!pipe || ::fcntl(pipe->write.get(), F_SETPIPE_SZ, pipe_size) < 0) return std::nullopt;
  return std::move(*pipe);
}

// Like http::pump, but with splice(2), so the bytes stay in the kernel.
template <class From, class To>
Task<Result<bool>> splice_through(Pipe pipe, From& from, To& to, std::uint64_t& counter) {
  Stream inlet(std::move(pipe.write));
  for (Result<> written = co_await to.flush(); written;) {
    CO_TRY_LET(size, co_await from.splice_body(inlet, pipe_size));
    if (size == 0) co_return true;
    counter += size;
    written = co_await to.write_from_pipe(pipe.read.get(), size);
  }
  co_return false;
}

Task<Result<bool>> move_request_body(http::Exchange& exchange, http::Client& client) {
  std::uint64_t& counter = metrics().bytes_to_guests;
  std::optional<Pipe> pipe = pipe_for(exchange.body_size(), exchange, client);
  if (pipe) return splice_through(std::move(*pipe), *exchange.http1(), client.wire().out, counter);
  return http::pump(exchange, client, counter);
}

Task<Result<bool>> move_answer_body(http::Exchange& exchange, http::Client& client) {
  std::uint64_t& counter = metrics().bytes_from_guests;
  std::optional<Pipe> pipe = pipe_for(client.body_size(), exchange, client);
  if (pipe) return splice_through(std::move(*pipe), client.wire().in, *exchange.http1(), counter);
  return http::pump(client, exchange, counter);
}

// Returns only if reading the client's body fails. A guest that stops reading may still send a response.
Task<Result<>> send_request_body(http::Exchange& exchange, http::Client& client) {
  const Result<bool> sent = co_await move_request_body(exchange, client);
  if (!sent) {
    exchange.respond_error(sent.error());
    co_return {};
  }
  if (*sent) (void)co_await client.finish();
  co_await forever();
  co_return {};
}

// Counts the bytes of an upgraded connection, and detects the client's EOF.
class UpgradedClient final : public LayeredStream {
 public:
  using LayeredStream::LayeredStream;

  Transfer try_read(std::span<char> into) override {
    const Transfer got = inner().try_read(into);
    metrics().bytes_to_guests += got.bytes;
    if (got.bytes == 0 && got.error == 0) {
      has_ended_ = true;
      ended_.notify();
    }
    return got;
  }

  Transfer try_write(std::span<const std::string_view> pieces) override {
    const Transfer sent = inner().try_write(pieces);
    metrics().bytes_from_guests += sent.bytes;
    written_ += sent.bytes;
    return sent;
  }

  Task<> until_gone() {
    while (!has_ended_) co_await ended_.wait();
    for (std::uint64_t before = -1; std::exchange(before, written_) != written_;)
      co_await sleep_for(half_close_timeout);
  }

 private:
  bool has_ended_ = false;
  Event ended_;
  std::uint64_t written_ = 0;
};

// Where a request goes.
class Upstream {
 public:
  virtual ~Upstream() = default;
  virtual http::Client& client() = 0;
  virtual Task<Result<http::ResponseHead>> read_head() = 0;
  // Returns the response headers to pass on to the client.
  virtual http::Headers filter(const http::Headers& answer) = 0;
  virtual Stream& upgrade() = 0;
};

class GuestUpstream final : public Upstream {
 public:
  GuestUpstream(Guest& guest, Link& link, RoutedBy routed_by) : guest_(guest), link_(link), routed_by_(routed_by) {}

  http::Client& client() override { return link_.client(); }
  Task<Result<http::ResponseHead>> read_head() override {
    const TimePoint start = Clock::now();
    CO_TRY_LET(head, co_await first_of(client().read_head(), failure_on_silence()));
    guest_.note_answer();
    metrics().answer_time.observe(Clock::now() - start);
    co_return std::move(head);
  }
  http::Headers filter(const http::Headers& answer) override { return headers_for_client(answer, routed_by_); }
  Stream& upgrade() override { return link_.upgrade(); }

 private:
  Task<Result<http::ResponseHead>> failure_on_silence() { co_return co_await guest_.until_unresponsive(); }

  Guest& guest_;
  Link& link_;
  RoutedBy routed_by_;
};

class BridgeUpstream : public Upstream {
 public:
  explicit BridgeUpstream(http::Client& client) : client_(client) {}

  http::Client& client() override { return client_; }
  Task<Result<http::ResponseHead>> read_head() override { return client_.read_head(); }
  http::Headers filter(const http::Headers& answer) override { return http::end_to_end(answer); }
  Stream& upgrade() override { return *(upgraded_ = client_.wire().release()); }

 private:
  http::Client& client_;
  std::unique_ptr<Stream> upgraded_;
};

class NodeUpstream final : public BridgeUpstream {
 public:
  NodeUpstream(http::Client& client, http::Exchange& exchange) : BridgeUpstream(client), exchange_(exchange) {}

  http::Headers filter(const http::Headers& answer) override {
    http::Headers kept = BridgeUpstream::filter(answer);
    if (kept.find(authenticated_header)) exchange_.trust();
    kept.remove(authenticated_header);
    return kept;
  }

 private:
  http::Exchange& exchange_;
};

Task<> relay_upgraded(http::Exchange& exchange, Upstream& upstream, std::string protocol) {
  auto stream = co_await exchange.http1()->upgrade(std::move(protocol));
  if (!stream) co_return;
  UpgradedClient client(std::move(*stream));
  co_await unless(client.until_gone(), relay(client, upstream.upgrade()));
}

Task<Result<>> relay_answer(http::Exchange& exchange, bool may_upgrade, Upstream& upstream) {
  http::Client& client = upstream.client();
  Result<http::ResponseHead> head = co_await upstream.read_head();
  if (head && head->status == 101 && !may_upgrade) head = fail(Code::internal, "an upgrade that was not asked for");
  if (head && head->status == 101 && head->headers.joined("Upgrade").empty()) {
    head = fail(Code::internal, "an upgrade that names no protocol");
  }
  if (!head) co_return head.error().with_context("waiting for the answer");

  const int status = head->status;
  std::string protocol = head->headers.joined("Upgrade");
  std::optional<std::uint64_t> length = client.body_size();
  if (exchange.request().method == "HEAD") length = parse_integer<std::uint64_t>(head->headers.get("Content-Length"));
  const bool is_authenticated = exchange.response_headers().count(authenticated_header) > 0;
  exchange.response_headers() = upstream.filter(std::exchange(head->headers, {}));
  if (is_authenticated) exchange.response_headers().set(authenticated_header, "1");
  if (status == 101) {
    co_await relay_upgraded(exchange, upstream, std::move(protocol));
    co_return {};
  }
  exchange.begin(status, length);
  const Result<bool> sent = co_await move_answer_body(exchange, client);
  if (!sent) co_return sent.error().with_context("reading the answer");
  if (*sent) exchange.finish();
  co_return {};
}

Task<Result<>> forward_to(Upstream& upstream, http::Exchange& exchange, http::RequestHead head) {
  const bool may_upgrade = head.headers.find("Upgrade") && exchange.body_size() == 0U;
  upstream.client().begin(std::move(head), exchange.body_size());
  return first_of(send_request_body(exchange, upstream.client()), relay_answer(exchange, may_upgrade, upstream));
}

}  // namespace

Task<Result<>> forward(http::Exchange& exchange, http::RequestHead head, RoutedBy routed_by, Guest& guest, Link& link) {
  GuestUpstream upstream(guest, link, routed_by);
  co_return co_await forward_to(upstream, exchange, std::move(head));
}

Task<Result<>> forward_unchanged(http::Exchange& exchange, http::Client& client) {
  BridgeUpstream upstream(client);
  co_return co_await forward_to(upstream, exchange, head_for_bridge(exchange.request()));
}

Task<Result<>> forward_to_node(http::Exchange& exchange, http::RequestHead head, http::Client& client) {
  NodeUpstream upstream(client, exchange);
  co_return co_await forward_to(upstream, exchange, std::move(head));
}

}  // namespace envd::bridge
