// Messages between two processes of one bridge, during a reload and after it. docs/upgrades.md has the steps. The
// processes may be of different releases, so add kinds and fields, and renumber none.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "base/task_group.hpp"
#include "rpc/channel.hpp"
#include "rpc/parking.hpp"
#include "rpc/relay.hpp"
#include "rpc/socket.hpp"

namespace envd::bridge::reload {

struct Notice {
  enum class Kind {
    unknown = 0,
    // From the newer process.
    ready = 1,    // its flags are valid
    loaded = 2,   // it has read the state
    failed = 3,   // with the reason in `text`
    stopped = 4,  // it is stopping on request, so the channel's EOF is not a crash
    // From the older process, before it commits to the reload. The first three carry a descriptor.
    lock = 10,
    control = 11,
    listener = 12,
    permit = 13,  // to upload the file at `text`: `id` is the token's hash
    load = 14,    // the newer process may now read the state
    // From an older process that has committed to the reload.
    serve = 20,
    predecessor = 21,  // with the channel to a still older process
    stream = 22,       // with the client's side, the guest's socket, and a file that holds a StreamState
    lease = 23,        // on sandbox `id`'s outbound connections, under policy hash `text`; either side may close it
    request = 24,      // with a connection that carries one request of `peer`
    signal = 25,
  };

  Kind kind = Kind::unknown;
  std::string id;
  std::string text;
  TimePoint expiry;
  Peer peer;
  int signal = 0;
  bool is_first = false;  // for `serve` and `predecessor`: that process has the pid that a supervisor watches
  void describe(Fields& f) {
    f.number(1, "kind", kind).bytes(2, "id", id).bytes(3, "text", text).add(4, "expiry", expiry);
    f.add(5, "peer", peer).add(6, "signal", signal).add(7, "is_first", is_first);
  }
};

// An open request's connection to a guest.
struct StreamState {
  std::string sandbox_id;
  int caller = 0;  // an Endpoint::Caller
  bool is_visit = false;
  Parkable::State guest;
  Relay::State relay;
  void describe(Fields& f) {
    f.add(1, "sandbox_id", sandbox_id).add(2, "caller", caller).add(3, "is_visit", is_visit);
    f.add(4, "guest", guest).add(5, "relay", relay);
  }
};

template <class... Descriptors>
std::vector<Fd> with(Descriptors... descriptors) {
  std::vector<Fd> all;
  (all.push_back(std::move(descriptors)), ...);
  return all;
}

// A channel with a send queue: `post` never waits, so a sender that is cancelled loses no descriptor.
class Mailbox {
 public:
  explicit Mailbox(Fd socket) : channel_(std::move(socket)) {}

  void post(Notice notice, std::vector<Fd> descriptors = {});
  Task<> until_sent() { return sending_.until_empty(); }
  // Fails as `canceled` at EOF.
  Task<Result<std::vector<Fd>>> receive(Notice& notice) { return channel_.receive(notice); }
  int fd() const { return channel_.fd(); }

 private:
  Task<> send_all();

  Channel channel_;
  std::deque<std::pair<Notice, std::vector<Fd>>> unsent_;
  TaskGroup sending_;
};

}  // namespace envd::bridge::reload
