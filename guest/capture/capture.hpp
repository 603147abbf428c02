// Takes the TCP connections and DNS queries that programs send out of a guest that has no network device. The kernel's
// own TCP serves them, so a program's connect() has succeeded before the host hears of it.
#pragma once

#include <netinet/in.h>

#include <memory>
#include <string>

#include "base/stream.hpp"
#include "base/task_group.hpp"
#include "guest/capture/steering.hpp"

namespace envd::guest {

// Closing it sends a TCP reset, unless `end_cleanly` was called.
class CapturedConnection final : public Stream {
 public:
  explicit CapturedConnection(Fd socket);

  // The address that the program connected to.
  sockaddr_in destination() const;
  void end_cleanly();
  // Waits until all written data has been sent, since a reset would drop the rest.
  Task<> until_sent();
  // Completes some time after the program has closed its socket. Until a keep-alive probe fails, that looks like a
  // half-close.
  Task<> until_abandoned();
};

struct CapturedQuery {
  sockaddr_in client;
  in_addr server;
  std::string message;
};

class Capture {
 public:
  struct State {
    int listener = -1, queries = -1, answers = -1, address_changes = -1;
    Steering::State steering;
    void describe(Fields& f) {
      f.add(1, "listener", listener).add(2, "queries", queries).add(3, "answers", answers);
      f.add(4, "address_changes", address_changes).add(5, "steering", steering);
    }
  };
  State save() const;
  static std::unique_ptr<Capture> adopt(const State& state);

  static Result<std::unique_ptr<Capture>> start();
  Capture(Fd listener, Fd queries, Fd answers, Fd address_changes, Steering steering);

  Task<std::unique_ptr<CapturedConnection>> next_connection();
  Task<CapturedQuery> next_query();
  void answer(const CapturedQuery& query, std::string_view message) const;

 private:
  Task<> follow_addresses();

  Pollable listener_;
  Pollable queries_;
  Fd answers_;
  Stream address_changes_;
  Steering steering_;
  TaskGroup background_;
};

// The address that the capturing sockets are bound to, as text. No server of the workload can have it.
inline constexpr std::string_view capture_address = "192.0.0.1";

// Points /etc/resolv.conf at the capture. Blocks.
Result<> write_resolver_settings();

}  // namespace envd::guest
