// Our own terminal, while it is attached to one in the guest.
#pragma once

#include <optional>
#include <string>

#include "cli/session/screen_filter.hpp"
#include "pty/terminal.hpp"
#include "rpc/messages/process.hpp"

namespace envd::cli {

// Nothing if no standard descriptor is a terminal.
std::optional<msg::Size> terminal_size();

// Sets raw mode only if stdin is a terminal, and filters output only if stdout is one.
class Terminal {
 public:
  Terminal() = default;
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { restore(); }

  void take(bool with_keyboard);
  void restore();
  bool is_raw() const { return raw_.has_value(); }

  // What to write to stdout for this output, whose first `replayed` bytes are from before we attached.
  std::string filter(std::string_view output, std::size_t replayed);

  // Stops this process, as SIGTSTP would, leaving the keyboard usable meanwhile.
  void suspend();

 private:
  std::optional<pty::RawMode> raw_;
  std::optional<ScreenFilter> screen_;
};

}  // namespace envd::cli
