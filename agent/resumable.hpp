// How a call outlives an upgrade of the agent. One that has no Resumable holds the upgrade up until it has ended.
#pragma once

#include <string>

#include "agent/call.hpp"
#include "base/handover.hpp"

namespace envd::agent {

// Zeros are written too, so a field's default is only for a state that lacks the field.
std::string save_as_bytes(MessageRef state);

struct SavedCall {
  bool is_by_token = false;  // and so ends when that is replaced
  TimePoint deadline;
  std::string state;
  void describe(Fields& f) {
    f.add(1, "is_by_token", is_by_token).add(2, "deadline", deadline).bytes(3, "state", state);
  }
};

// While it lives, an upgrade calls `save`, which gives a Result of a message. The new agent then calls the route's
// `resume`, which must take all that it needs before it first waits.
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
