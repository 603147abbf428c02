#pragma once

#include <sys/types.h>
#include <termios.h>

#include <cstdint>
#include <optional>

#include "base/fd.hpp"

namespace envd::pty {

struct Size {
  std::uint16_t columns = 80;
  std::uint16_t rows = 24;
};

struct Terminal {
  Fd master;
  Fd slave;
};

// The new terminal controls no process yet.
Result<Terminal> open_terminal(Size size);
// The kernel tells the foreground job with SIGWINCH.
Result<> resize(int terminal, Size size);
// Nothing if the descriptor is not a terminal.
std::optional<Size> size_of(int terminal);
// The process group in the foreground, if there is one.
std::optional<pid_t> foreground_job(int master);

// Puts a terminal in raw mode for as long as it lives. On any other descriptor it does nothing.
class RawMode {
 public:
  explicit RawMode(int terminal);
  RawMode(const RawMode&) = delete;
  RawMode& operator=(const RawMode&) = delete;
  ~RawMode();

 private:
  int terminal_;
  std::optional<termios> before_;
};

}  // namespace envd::pty
