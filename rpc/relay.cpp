#include "rpc/relay.hpp"

#include "base/budget.hpp"
#include "base/buffer.hpp"
#include "base/counted.hpp"
#include "base/handover.hpp"

namespace envd {
namespace {

constexpr std::size_t buffer_size = 256 << 10;
constexpr Duration write_error_grace = 2s;
constexpr Code write_failed = Code::aborted;
// After copying this much, switch to splice until the data pauses: the pipe is then worth its cost.
constexpr std::size_t bulk = 4 << 20;
constexpr std::size_t pipe_size = 1 << 20;
constexpr std::size_t max_bursts = 4;
constexpr int max_empty_reads = 8;
constexpr int cannot_splice = EINVAL;  // not every kernel splices every socket
constexpr Duration splice_idle_timeout = 20ms;

Task<> until_readable(Stream& stream) { co_await stream.readable(); }

}  // namespace

Task<Result<>> Relay::Direction::write(Stream& to, std::string_view data) {
  for (unsent = data; !unsent.empty();) {
    const Transfer sent = to.try_write({&unsent, 1});
    unsent.remove_prefix(sent.bytes);
    if (sent.would_block()) {
      co_await to.writable();
    } else if (sent.error != 0) {
      co_return os_error(sent.error, "write").with_code(write_failed);
    }
  }
  co_return {};
}

Result<std::string> Relay::Direction::take_from_pipe() {
  std::string rest(std::exchange(in_pipe, 0), '\0');
  if (::read(pipe, rest.data(), rest.size()) != std::ssize(rest)) return os_error(errno, "read the pipe");
  return rest;
}

Task<Result<>> Relay::Direction::empty_pipe(Stream& to) {
  while (in_pipe > 0) {
    const Transfer sent = to.try_write_from_pipe(pipe, in_pipe);
    in_pipe -= sent.bytes;
    if (sent.would_block()) {
      co_await to.writable();
    } else if (sent.error == cannot_splice) {
      CO_TRY_LET(rest, take_from_pipe());
      co_return co_await write(to, rest);
    } else if (sent.error != 0) {
      co_return os_error(sent.error, "write").with_code(write_failed);
    }
  }
  co_return {};
}

// Splices for as long as data keeps coming. End-of-file is left for a read to detect, since TCP's urgent mark stops a
// splice too. The kernel limits each user's pipe memory; without a large pipe this does nothing.
Task<Result<>> Relay::Direction::splice_burst(Stream& from, Stream& to) {
  static std::size_t bursts = 0;
  const Counted burst(bursts);
  if (bursts > max_bursts) co_return {};
  const Result<Pipe> ends = make_pipe();
  if (!ends || ::fcntl(ends->write.get(), F_SETPIPE_SZ, pipe_size) < 0) co_return {};
  pipe = ends->read.get();
  for (int empty_reads = 0; empty_reads < max_empty_reads;) {
    const Transfer got = from.try_read_into_pipe(ends->write.get(), pipe_size);
    if (got.would_block()) {
      const bool has_more = co_await within(splice_idle_timeout, until_readable(from));
      if (!has_more) co_return {};
    } else if (got.error != 0 && got.error != cannot_splice) {
      co_return os_error(got.error, "read");
    } else if (got.bytes == 0) {
      break;
    }
    empty_reads = got.bytes == 0 ? empty_reads + 1 : 0;
    in_pipe = got.bytes;
    CO_TRY(co_await empty_pipe(to));
    co_await share_loop();
  }
  co_return {};
}

// Holds a buffer only while there are bytes in it, since most tunnels are idle.
Task<Result<>> Relay::Direction::copy_all(Stream& from, Stream& to) {
  CO_TRY(co_await write(to, inherited));
  std::string().swap(inherited);
  for (std::size_t copied = 0;;) {
    if (copied >= bulk && from.can_splice() && to.can_splice()) {
      copied = 0;
      CO_TRY(co_await splice_burst(from, to));
    }
    // A peer that does not read keeps this buffer allocated, and the workload can open thousands of connections.
    Charge charge(Account::relays);
    if (!charge.resize(buffer_size, "a relay")) charge.force(Charge::always_granted);
    Buffer buffer(charge.bytes());
    const Transfer got = from.try_read(buffer.space());
    if (got.would_block()) {
      buffer = Buffer(0);
      charge.force(0);
      co_await from.readable();
      continue;
    }
    if (got.error != 0) co_return os_error(got.error, "read");
    if (got.bytes == 0) break;
    CO_TRY(co_await write(to, buffer.first(got.bytes)));
    copied += got.bytes;
    co_await share_loop();
  }
  co_return {};
}

// Ends when the relay is over. A peer that stops reading may have sent an error first, as a server does when it rejects
// an upload, so after a write error the other direction gets a grace period to deliver it.
Task<> Relay::copy(Direction& direction, Stream& from, Stream& to) {
  Result<> copied;
  if (!direction.has_ended) {
    copied = co_await direction.copy_all(from, to);
    if (!copied && outcome_) outcome_ = copied;
    if (outcome_) to.shutdown_write();
    direction.has_ended = true;
  }
  if (directions_[0].has_ended && directions_[1].has_ended) co_return;
  if (copied) co_await forever();
  if (copied.error().code == write_failed) co_await sleep_for(write_error_grace);
}

Task<Result<>> Relay::run(Stream& a, Stream& b) {
  const Counted running(runs_);
  co_await first_of(copy(directions_[0], a, b), copy(directions_[1], b, a));
  co_return outcome_;
}

Result<Relay::State> Relay::save() const {
  if (runs_ == 0 || !outcome_) return handover::busy("a relayed connection is closing");
  const auto flow = [](const Direction& one) {
    return Flow{std::string(one.unsent), handover::keep(one.in_pipe > 0 ? one.pipe : -1), one.in_pipe, one.has_ended};
  };
  return State{flow(directions_[0]), flow(directions_[1])};
}

Result<Relay::State> Relay::take_buffered() {
  if (runs_ == 0 || !outcome_) return handover::busy("a relayed connection is closing");
  const auto flow = [](Direction& one) {
    const Result<std::string> rest = one.in_pipe > 0 ? one.take_from_pipe() : std::string(one.unsent);
    return Flow{.unsent = rest ? *rest : "", .has_ended = one.has_ended};
  };
  return State{flow(directions_[0]), flow(directions_[1])};
}

Relay::Relay(const State& state) {
  for (const auto& [direction, flow] :
       {std::pair(directions_.begin(), &state.there), {directions_.begin() + 1, &state.back}}) {
    const Fd pipe = handover::take(flow->pipe);
    *direction = {
        .inherited = flow->unsent, .pipe = pipe.get(), .in_pipe = flow->in_pipe, .has_ended = flow->has_ended};
    if (!pipe) continue;
    if (auto rest = direction->take_from_pipe()) direction->inherited = std::move(*rest);
  }
}

Task<Result<>> relay(Stream& a, Stream& b) {
  Relay both_ways;
  co_return co_await both_ways.run(a, b);
}

}  // namespace envd
