// A command's event stream, which reconnects when the connection drops.
#pragma once

#include <optional>
#include <variant>

#include "cli/remote.hpp"
#include "rpc/connect/client.hpp"
#include "rpc/messages/process.hpp"

namespace envd::cli {

// A command to start, or one to attach to from the start of its output.
using Subject = std::variant<msg::StartRequest, msg::ProcessSelector>;

// A pid if it is all digits, else a name.
msg::ProcessSelector parse_selector(const std::string& text);

// Whether the error is a connection failure, so that a retry may succeed.
bool is_link_failure(const Error& error);

class EventStream {
 public:
  // Gives up once the link has been down for `reconnect_timeout`.
  EventStream(Remote& remote, Subject subject, Duration reconnect_timeout);

  // One `start`, then `data` and `gap` in order with nothing repeated, then `end`.
  Task<Result<msg::ProcessEvent>> next();

  // 0 until `start`.
  std::uint32_t pid() const { return pid_; }
  // The offset of the next byte of output.
  std::int64_t offset() const { return offset_; }
  bool is_connected() const { return is_connected_; }
  Task<> until_connected();
  Task<> until_dropped();

 private:
  Task<Result<>> open();
  Task<Result<msg::ProcessEvent>> read();
  Task<Result<>> recover(Error cause);

  Remote& remote_;
  Subject subject_;
  Duration reconnect_timeout_;
  Duration longest_silence_;

  Connection connection_;
  std::optional<rpc::ClientStream> call_;
  bool has_dialled_ = false;
  bool is_connected_ = false;
  Event changed_;
  std::optional<TimePoint> down_since_;
  bool has_warned_ = false;

  std::uint32_t pid_ = 0;
  std::int64_t offset_ = 0;
};

}  // namespace envd::cli
