#include "bridge/reload/predecessors.hpp"

#include <poll.h>

#include <csignal>

#include "base/log.hpp"
#include "base/secret.hpp"

namespace envd::bridge::reload {
namespace {

using enum Notice::Kind;

constexpr std::size_t largest_stream_state = 128 << 20;

// The relay notices a hang-up only while it reads, and it stops reading while the guest does. Asio has no wait for a
// hang-up alone: its error wait also fires, again and again, on a client's urgent data.
Task<> until_hung_up(Stream& stream) {
  for (pollfd state{.fd = stream.fd()}; ::poll(&state, 1, 0) == 0;) co_await sleep_for(1s);
}

Task<> until_rules_differ(Endpoint& sandbox, std::string hash) {
  while (sha256(sandbox.access().network.policy) == hash) co_await sandbox.until_changed();
}

}  // namespace

Task<> Predecessors::take_over_from(std::shared_ptr<Mailbox> predecessor, http::Server& server) {
  predecessor->post({.kind = loaded});
  // Until `serve` says otherwise, assume that the predecessor is the first process, whose death is fatal.
  listening_.spawn(listen_to(std::move(predecessor), true, server));
  while (!may_serve_) co_await told_to_serve_.wait();
}

std::set<std::shared_ptr<Mailbox>> Predecessors::close() {
  listening_.cancel();
  streams_.cancel();
  return std::exchange(mailboxes_, {});
}

Task<> Predecessors::listen_to(std::shared_ptr<Mailbox> predecessor, bool is_first, http::Server& server) {
  mailboxes_.insert(predecessor);
  const bool has_ended = co_await unless(successor_.until_taken_over(), read_notices(*predecessor, is_first, server));
  mailboxes_.erase(predecessor);
  if (!has_ended) {
    Result<Fd> channel = duplicate(predecessor->fd());
    if (channel)
      successor_.mailbox().post({.kind = Notice::Kind::predecessor, .is_first = is_first}, with(std::move(*channel)));
  } else if (is_first) {
    // A supervisor now considers the bridge dead, and the one that it starts next needs the lock and the ports.
    log::error("the process that started this one has died");
    ::kill(::getpid(), SIGTERM);
    may_serve_ = true;
    told_to_serve_.notify();
  }
}

Task<> Predecessors::read_notices(Mailbox& predecessor, bool& is_first, http::Server& server) {
  while (true) {
    Notice notice;
    Result<std::vector<Fd>> received = co_await predecessor.receive(notice);
    if (!received && received.error().code == Code::canceled) co_return;
    if (!received) {
      log::error("lost what an older process handed over", {{"error", received.error().message}});
      continue;
    }
    std::vector<Fd>& given = *received;
    given.resize(3);
    switch (notice.kind) {
      case serve:
        is_first = notice.is_first;
        may_serve_ = true;
        told_to_serve_.notify();
        break;
      case Notice::Kind::predecessor:
        listening_.spawn(listen_to(std::make_shared<Mailbox>(std::move(given[0])), notice.is_first, server));
        break;
      case stream: streams_.spawn(carry_stream(std::move(given[0]), std::move(given[1]), std::move(given[2]))); break;
      case lease: leases_.spawn(grant_lease(std::move(notice), std::move(given[0]))); break;
      case request: server.serve_accepted(std::make_unique<Stream>(std::move(given[0])), std::move(notice.peer)); break;
      case Notice::Kind::signal: ::kill(::getpid(), notice.signal); break;
      default: break;
    }
  }
}

Task<> Predecessors::carry_stream(Fd client_side, Fd guest_socket, Fd state_file) {
  StreamState state;
  if (const auto bytes = read_all(std::exchange(state_file, Fd()).get(), largest_stream_state);
      !bytes || !decode_proto(*bytes, state)) {
    co_return;
  }
  const EndpointPtr sandbox = registry_.find(state.sandbox_id);
  const std::shared_ptr<Guest> guest = sandbox ? sandbox->guest() : nullptr;
  if (!guest) co_return;
  const Endpoint::OpenRequest counted(*sandbox, static_cast<Endpoint::Caller>(state.caller));
  Link link = guest->adopt(std::move(guest_socket), std::exchange(state.guest, {}));
  Stream client(std::move(client_side));
  Relay relay(std::exchange(state.relay, {}));

  Task<> cut_off = first_of(guest->until_cut_off(), until_hung_up(client));
  if (state.is_visit) cut_off = first_of(std::move(cut_off), sandbox->until_private());
  Task<IfFinished<Result<>>> relaying = unless(std::move(cut_off), relay.run(client, link.upgrade()));
  // Cancelling the relay frees its buffers, so take them first.
  const auto pass_on = [&]() -> Task<> {
    co_await successor_.until_taken_over();
    Result<Relay::State> buffered = relay.take_buffered();
    if (!buffered) co_await forever();  // it is closing
    Fd socket;
    std::tie(socket, state.guest) = link.detach(Fd());
    state.relay = std::move(*buffered);
    successor_.hand_over(state, client.exchange(Fd()), std::move(socket));
  };
  co_await unless(pass_on(), std::move(relaying));
}

// The older process keeps the rules and secrets that it had, so any change to them ends its connections.
Task<> Predecessors::grant_lease(Notice notice, Fd socket) {
  const EndpointPtr sandbox = registry_.find(notice.id);
  const std::shared_ptr<Guest> guest = sandbox ? sandbox->guest() : nullptr;
  if (!guest || !egress_) co_return;
  Stream holder(std::move(socket));
  Task<> guest_lost = first_of(guest->until_retired(), guest->until_reset());
  Task<> outdated = first_of(until_rules_differ(*sandbox, notice.text), egress_->secrets().until_changed());
  Task<> over = first_of(holder.discard_all(), first_of(std::move(guest_lost), std::move(outdated)));
  const bool is_over = co_await unless(successor_.until_taken_over(), std::move(over));
  if (!is_over) successor_.mailbox().post(std::move(notice), with(holder.exchange(Fd())));
}

}  // namespace envd::bridge::reload
