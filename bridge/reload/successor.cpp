#include "bridge/reload/successor.hpp"

#include "base/log.hpp"
#include "base/memory_file.hpp"
#include "base/secret.hpp"
#include "bridge/proxy/forward.hpp"

namespace envd::bridge::reload {

using enum Notice::Kind;

Task<> Successor::until_taken_over() {
  while (!mailbox_) co_await took_over_.wait();
}

void Successor::take_over(std::unique_ptr<Mailbox> mailbox) {
  mailbox_ = std::move(mailbox);
  took_over_.notify();
}

Task<> Successor::hand_over_on_reload(const ProxiedRequest& passage, Link& link) {
  co_await until_taken_over();
  // If no descriptors are left, the request continues in this process, and the successor does not track it.
  if (auto ends = socket_pair(SOCK_STREAM)) {
    auto [socket, state] = link.detach(std::move(ends->front()));
    hand_over({passage.sandbox.id(), static_cast<int>(passage.caller), passage.is_visit, std::move(state)},
              std::move(ends->back()), std::move(socket));
  }
  co_await forever();
}

void Successor::hand_over(const StreamState& state, Fd client_side, Fd guest_socket) {
  std::string bytes;
  encode_proto(state, bytes);
  Result<Fd> file = memory_file(bytes);
  if (file) {
    mailbox_->post({.kind = stream}, with(std::move(client_side), std::move(guest_socket), std::move(*file)));
  } else {
    log::error("a reload cut a request", {{"sandboxID", state.sandbox_id}, {"error", file.error().message}});
  }
}

Task<> Successor::forward(http::Exchange& exchange) {
  auto ends = socket_pair(SOCK_STREAM);
  if (!ends) co_return exchange.respond_error(ends.error());
  mailbox_->post({.kind = request, .peer = exchange.peer()}, with(std::move(ends->back())));
  http::Client client(std::make_unique<Stream>(std::move(ends->front())));
  const Result<> forwarded = co_await forward_unchanged(exchange, client);
  if (!forwarded) exchange.respond_error(forwarded.error().with_context("the bridge's newer process").with_status(502));
}

Task<> Successor::finish_egress(egress::Egress* egress) {
  if (!egress) co_return;
  TaskGroup leases;
  for (const std::string& id : egress->sandboxes_with_connections()) leases.spawn(finish_on_lease(*egress, id));
  co_await leases.until_empty();
}

Task<> Successor::finish_on_lease(egress::Egress& egress, std::string sandbox_id) {
  egress::Gateway& gateway = egress.gateway_of(sandbox_id);
  if (auto ends = socket_pair(SOCK_STREAM)) {
    mailbox_->post({.kind = lease, .id = sandbox_id, .text = sha256(gateway.saved_policy())},
                   with(std::move(ends->back())));
    Stream ours(std::move(ends->front()));
    co_await first_of(gateway.until_suspended_work_ends(), ours.discard_all());
  }
  gateway.cut_suspended_work();
}

Task<Result<>> Successor::until_gone() {
  while (true) {
    Notice notice;
    const auto received = co_await mailbox_->receive(notice);
    has_stopped_ |= notice.kind == stopped;
    if (received || received.error().code != Code::canceled) continue;
    co_return has_stopped_ ? Result<>() : fail(Code::aborted, "the process that took over at a reload has died");
  }
}

}  // namespace envd::bridge::reload
