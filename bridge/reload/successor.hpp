// The newest process, as seen from one that it has replaced.
//
// TLS and HTTP/2 sessions cannot be transferred, so client connections stay here. Everything else moves: new requests
// are forwarded, and each open request's guest socket is handed over, so that the newest process can park, abort and
// count it.
#pragma once

#include <memory>

#include "bridge/egress/egress.hpp"
#include "bridge/proxy/proxy.hpp"
#include "bridge/reload/mailbox.hpp"

namespace envd::bridge::reload {

class Successor {
 public:
  bool has_taken_over() const { return mailbox_ != nullptr; }
  Task<> until_taken_over();
  void take_over(std::unique_ptr<Mailbox> mailbox);

  // Runs alongside an open request, and hands its guest socket to the successor if a reload happens.
  Task<> hand_over_on_reload(const ProxiedRequest& passage, Link& link);

  // The methods below are valid only after `take_over`.
  Mailbox& mailbox() { return *mailbox_; }
  void hand_over(const StreamState& state, Fd client_side, Fd guest_socket);
  Task<> forward(http::Exchange& exchange);
  // Outbound connections finish here, unless the successor finds that they are no longer allowed.
  Task<> finish_egress(egress::Egress* egress);
  // Waits for the successor to exit. Fails if it did not stop cleanly.
  Task<Result<>> until_gone();

 private:
  Task<> finish_on_lease(egress::Egress& egress, std::string sandbox_id);

  std::unique_ptr<Mailbox> mailbox_;
  bool has_stopped_ = false;
  Event took_over_;
};

}  // namespace envd::bridge::reload
