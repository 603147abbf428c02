// The processes that this one has replaced and that still hold clients, and what they have handed over.
#pragma once

#include <memory>
#include <set>

#include "bridge/reload/successor.hpp"
#include "rpc/http/server.hpp"

namespace envd::bridge::reload {

// Everything is passed on to this process's successor at the next reload.
class Predecessors {
 public:
  Predecessors(const Registry& registry, egress::Egress* egress, Successor& successor)
      : registry_(registry), egress_(egress), successor_(successor) {}

  // Ends when the process that started this one sends `serve`, or dies. Forwarded requests go to `server`.
  Task<> take_over_from(std::shared_ptr<Mailbox> predecessor, http::Server& server);
  Task<> until_streams_end() { return streams_.until_empty(); }
  // For shutdown. Returns the channels: closing them tells the older processes that this one has ended.
  std::set<std::shared_ptr<Mailbox>> close();

 private:
  Task<> listen_to(std::shared_ptr<Mailbox> predecessor, bool is_first, http::Server& server);
  Task<> read_notices(Mailbox& predecessor, bool& is_first, http::Server& server);
  Task<> carry_stream(Fd client_side, Fd guest_socket, Fd state_file);
  Task<> grant_lease(Notice notice, Fd socket);

  const Registry& registry_;
  egress::Egress* egress_;
  Successor& successor_;
  bool may_serve_ = false;
  Event told_to_serve_;
  std::set<std::shared_ptr<Mailbox>> mailboxes_;
  TaskGroup streams_;
  TaskGroup leases_;
  TaskGroup listening_;
};

}  // namespace envd::bridge::reload
