// The resources that a bridge needs before it reads its state: newly created, or received from the process it replaces.
#pragma once

#include <memory>
#include <vector>

#include "bridge/api/uploads.hpp"
#include "bridge/reload/mailbox.hpp"

namespace envd::bridge::reload {

// Names the descriptor of the channel to the older process.
inline constexpr const char* predecessor_variable = "ENVD_BRIDGE_PREDECESSOR_FD";

struct Inheritance {
  // Null unless a reload started this process. It takes the variable out of the environment.
  static std::unique_ptr<Mailbox> find_predecessor();
  // Sends `ready`, and receives the descriptors and upload permits until the predecessor sends `load`.
  static Task<Result<Inheritance>> receive(Mailbox& predecessor);
  Result<> send(Mailbox& successor, const Uploads::Permits& current_permits) const;

  // These two are empty with no state directory.
  Fd lock;
  Fd control;
  std::vector<Fd> listeners;
  Uploads::Permits permits;
};

}  // namespace envd::bridge::reload
