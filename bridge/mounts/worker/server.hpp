// Serves one guest's FUSE requests for one folder. It takes and emits frames, and does no socket I/O.
#pragma once

#include <memory>
#include <optional>

#include "bridge/mounts/worker/operations.hpp"
#include "rpc/mounts.hpp"

namespace envd::mounts {

class Server {
 public:
  // With no folder, it answers with errors.
  static Result<std::unique_ptr<Server>> start(std::optional<Folder> folder, Output output);

  // `request` is untrusted. It need only be aligned and hold a whole header.
  void handle(std::string_view request);
  void notify(MountNotice notice, std::string_view body = {}) const { send(0, static_cast<int>(notice), body); }
  // Gives the guest the deleted files that it still uses, for the next server.
  void hand_over();
  Tree* tree() { return served_.tree ? &*served_.tree : nullptr; }

 private:
  void send(std::uint64_t unique, int code, std::string_view body = {}) const;
  void process(std::string_view request);
  Result<> restore(NodeId id, std::string_view body);

  Served served_;
  std::unique_ptr<fuse_session, void (*)(fuse_session*)> session_{nullptr, ::fuse_session_destroy};
  std::size_t restored_bytes_ = 0;
};

}  // namespace envd::mounts
