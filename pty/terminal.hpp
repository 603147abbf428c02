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

// The new terminal is not yet any process's controlling terminal.
Result<Terminal> open_terminal(Size size);
// The kernel sends SIGWINCH to the foreground job.
Result<> resize(int terminal, Size size);
// Nothing if the descriptor is not a terminal.
std::optional<Size> size_of(int terminal);
// The process group in the foreground, if there is one.
std::optional<pid_t> foreground_job(int master);

// Puts a terminal in raw mode until destroyed. Does nothing if the descriptor is not a terminal.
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
