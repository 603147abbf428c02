// Relays one mount's FUSE requests to the host and the answers back, over whichever stream is attached now.
//
// It runs on its own threads, so the agent's file calls can use the mount like any other process. A request is kept
// until it has been answered: when a stream dies, callers block, and their requests are resent on the next stream.
//
// The host may change anything while no stream is attached. Every path into the mount needs the root's attributes, so
// those are invalidated when a stream ends, and requests for them are held back (the "gate") until the kernel's cache
// has been refreshed.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "base/accounts.hpp"
#include "base/fd.hpp"
#include "base/time.hpp"
#include "guest/fuse/cached_nodes.hpp"
#include "guest/fuse/notifier.hpp"
#include "rpc/mounts.hpp"

namespace envd::guest {

class Relay {
 public:
  static constexpr std::size_t threads = 2;

  struct State {
    int device = -1;
    Duration timeout{};
    int socket = -1;
    std::string hello, received;
    bool has_received_frame = false;
    TimePoint gate_opens_by;
    std::size_t sent = 0;
    std::vector<std::string> kept;
    CachedNodes::State nodes;
    bool has_unconfirmed = false;
    std::vector<std::string> at_gate, unsent, unanswered;
    std::size_t queued_bytes = 0;
    Duration silence{};
    void describe(Fields& f) {
      f.add(1, "device", device).add(2, "timeout", timeout).add(3, "socket", socket).bytes(4, "hello", hello);
      f.bytes(5, "received", received).add(6, "has_spoken", has_received_frame).add(7, "gate_opens_by", gate_opens_by);
      f.add(8, "sent", sent).bytes(9, "kept", kept).add(10, "nodes", nodes).add(11, "has_unconfirmed", has_unconfirmed);
      f.bytes(12, "at_gate", at_gate).bytes(13, "unsent", unsent).bytes(14, "unanswered", unanswered);
      f.add(15, "queued_bytes", queued_bytes).add(16, "silence", silence);
    }
  };

  // The relay ends when the filesystem is unmounted. Call this, like all the public functions, on the loop thread.
  static Result<std::shared_ptr<Relay>> start(Fd device, std::string path, Duration timeout);
  Relay(Fd device, Fd doorbell, std::string path, Duration timeout);

  // Replaces the previous stream.
  void attach(Fd socket, const User& default_user);
  bool has_ended() const { return has_ended_; }

  // In saved_relay.cpp. The relay is paused from `save` until the handover attempt is over.
  Result<State> save();
  static Result<std::shared_ptr<Relay>> adopt(const State& state, std::string path);

 private:
  struct Stream {
    Fd socket;
    std::string hello;
    MountFrames frames{16};
    bool has_received_frame = false;
    TimePoint gate_opens_by{};
    std::size_t sent = 0;  // bytes already sent of the first request in `unsent_`
    std::deque<std::string> kept;
  };

  static Result<std::shared_ptr<Relay>> create(Fd device, std::string path, Duration timeout);
  static std::shared_ptr<Relay> start_threads(std::shared_ptr<Relay> relay);
  void run();
  bool take_requests();
  void forget(std::uint64_t node, std::uint64_t lookups);
  void enqueue(std::string request, bool is_urgent = false);
  Result<> send();
  Result<> receive();
  void deliver(std::string_view answer);
  void refresh();
  void finish_refresh(bool device_is_empty);
  void open_gate();
  void detach(bool was_orderly);
  void fail_pending_requests();

  Fd device_;
  Fd doorbell_;
  Duration timeout_;
  Notifier notifier_;
  std::atomic<bool> has_ended_ = false;
  std::mutex mutex_;
  Stream offered_;  // under the mutex

  // The remaining members belong to the relay thread, which holds this mutex except while in poll().
  std::mutex working_;
  Stream stream_;
  CachedNodes nodes_;
  bool has_unconfirmed_ = false;
  std::vector<std::string> at_gate_;
  Buffer buffer_{0};
  std::deque<std::string> unsent_;
  std::deque<std::string> unanswered_;
  std::size_t queued_bytes_ = 0;
  Duration silence_{};  // how long the host has been silent with requests pending
};

}  // namespace envd::guest
