// Sends our stdin to a command, each byte exactly once, even across reconnects.
#pragma once

#include <optional>
#include <string>

#include "cli/session/detach_key.hpp"
#include "cli/session/event_stream.hpp"

namespace envd::cli {

class InputPump {
 public:
  InputPump(Remote& remote, EventStream& events, Duration reconnect_timeout)
      : remote_(remote), events_(events), reconnect_timeout_(reconnect_timeout) {}

  // Call once the command has started. Returns only when `detach_key` is typed, or input is lost.
  Task<Result<>> run(bool to_terminal, std::optional<DetachKey> detach_key);

 private:
  Task<Result<>> read(bool to_terminal, std::optional<DetachKey> detach_key);
  Task<Result<>> send(bool to_terminal);
  Task<Result<>> deliver(std::string_view method, MessageRef request);
  Task<> until_sent();

  Remote& remote_;
  EventStream& events_;
  Duration reconnect_timeout_;

  // Reading runs ahead of sending, up to a bound, so that the detach key works while the link is down.
  std::string unsent_;
  bool has_ended_ = false;
  bool is_refused_ = false;
  Event changed_;
};

}  // namespace envd::cli
