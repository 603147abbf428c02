// The newest process, as one that it has replaced sees it.
//
// TLS and HTTP/2 sessions cannot move, so clients' connections stay here. All else does: a new request is passed on,
// and an open one's socket to the guest changes hands, so that the newest process can park it, cut it and count it.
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

  // Runs beside an open request for as long as that lasts.
  Task<> hand_over_in_time(const Passage& passage, Link& link);

  // The rest is for when it has taken over.
  Mailbox& mailbox() { return *mailbox_; }
  void hand_over(const StreamState& state, Fd client_side, Fd guest_socket);
  Task<> forward(http::Exchange& exchange);
  // Outbound connections finish here, unless the successor finds that they are no longer allowed.
  Task<> finish_egress(egress::Egress* egress);
  // Fails if it did not stop in good order.
  Task<Result<>> until_gone();

 private:
  Task<> finish_on_lease(egress::Egress& egress, std::string sandbox_id);

  std::unique_ptr<Mailbox> mailbox_;
  bool has_stopped_ = false;
  Event took_over_;
};

}  // namespace envd::bridge::reload
