// How a call survives an upgrade of the agent. A call without a Resumable delays the upgrade until it ends.
#pragma once

#include <string>

#include "agent/call.hpp"
#include "base/handover.hpp"

namespace envd::agent {

// Zero values are encoded too, so a field's default applies only when the saved state lacks the field.
std::string save_as_bytes(MessageRef state);

struct SavedCall {
  bool is_by_token = false;  // if so, the call ends when the token is replaced
  TimePoint deadline;
  std::string state;
  void describe(Fields& f) {
    f.add(1, "is_by_token", is_by_token).add(2, "deadline", deadline).bytes(3, "state", state);
  }
};

// While this exists, an upgrade calls `save`, which returns a Result of a message. The new agent then calls the route's
// `resume`, which must take everything it needs from the handover before it first suspends.
class Resumable {
 public:
  template <class Save>
  Resumable(Call& call, Save save) : call_(call) {
    call.exchange.on_save = [&call, save]() -> Result<std::string> {
      TRY_LET(state, save());
      return save_as_bytes(SavedCall{call.is_by_token, call.deadline, save_as_bytes(state)});
    };
  }
  Resumable(const Resumable&) = delete;
  Resumable& operator=(const Resumable&) = delete;
  ~Resumable() { call_.exchange.on_save = nullptr; }

 private:
  Call& call_;
};

// For a route's `resume`.
template <Message T>
Result<T> resumed_state(Call& call) {
  T state;
  TRY(decode_proto(std::exchange(call.resumed_state, {}), state));
  return state;
}

}  // namespace envd::agent
