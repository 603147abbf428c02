// Carries one mount's requests to the host and its answers back, over whichever stream is attached now.
//
// It runs on threads of its own, so the agent's file calls can use the mount like anyone else. A request is kept until
// it has been answered: when a stream dies, callers wait, and the next stream gets their requests again.
//
// The host may change anything while no stream is attached. Every path into the mount needs the root's attributes, so
// those are dropped when a stream ends, and requests for them wait at a gate until the kernel's cache is right again.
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
    bool has_spoken = false;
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
      f.bytes(5, "received", received).add(6, "has_spoken", has_spoken).add(7, "gate_opens_by", gate_opens_by);
      f.add(8, "sent", sent).bytes(9, "kept", kept).add(10, "nodes", nodes).add(11, "has_unconfirmed", has_unconfirmed);
      f.bytes(12, "at_gate", at_gate).bytes(13, "unsent", unsent).bytes(14, "unanswered", unanswered);
      f.add(15, "queued_bytes", queued_bytes).add(16, "silence", silence);
    }
  };

  // It ends when the filesystem is unmounted. From the loop thread, as are all the public functions.
  static Result<std::shared_ptr<Relay>> start(Fd device, std::string path, Duration timeout);
  Relay(Fd device, Fd doorbell, std::string path, Duration timeout);

  // Takes the place of the stream before.
  void attach(Fd socket, const User& default_user);
  bool has_ended() const { return has_ended_; }

  // In saved_relay.cpp. The relay stands still from `save` until the attempt is over.
  Result<State> save();
  static Result<std::shared_ptr<Relay>> adopt(const State& state, std::string path);

 private:
  struct Stream {
    Fd socket;
    std::string hello;
    MountFrames frames{16};
    bool has_spoken = false;
    TimePoint gate_opens_by{};
    std::size_t sent = 0;  // of the first unsent request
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
  void give_up();

  Fd device_;
  Fd doorbell_;
  Duration timeout_;
  Notifier notifier_;
  std::atomic<bool> has_ended_ = false;
  std::mutex mutex_;
  Stream offered_;  // under the mutex

  // The rest is the relaying thread's, which holds this whenever it is not waiting.
  std::mutex working_;
  Stream stream_;
  CachedNodes nodes_;
  bool has_unconfirmed_ = false;
  std::vector<std::string> at_gate_;
  Buffer buffer_{0};
  std::deque<std::string> unsent_;
  std::deque<std::string> unanswered_;
  std::size_t queued_bytes_ = 0;
  Duration silence_{};  // while callers waited
};

}  // namespace envd::guest
