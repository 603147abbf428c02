#include "pty/terminal.hpp"

#include <sys/ioctl.h>

namespace envd::pty {

Result<Terminal> open_terminal(Size size) {
  TRY_LET(master, open_at(AT_FDCWD, "/dev/ptmx", O_RDWR));
  int locked = 0;
  unsigned number = 0;
  if (::ioctl(master.get(), TIOCSPTLCK, &locked) < 0) return os_error(errno, "unlock a terminal");
  Fd slave(::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!slave) {  // gVisor lacks TIOCGPTPEER, so open the slave by path
    if (::ioctl(master.get(), TIOCGPTN, &number) < 0) return os_error(errno, "name a terminal");
    TRY_LET(by_name, open_at(AT_FDCWD, fmt::format("/dev/pts/{}", number), O_RDWR));
    slave = std::move(by_name);
  }
  // So that backspace in canonical mode erases a whole UTF-8 character.
  if (termios modes{}; ::tcgetattr(slave.get(), &modes) == 0) {
    modes.c_iflag |= IUTF8;
    ::tcsetattr(slave.get(), TCSANOW, &modes);
  }
  TRY(resize(master.get(), size));
  return Terminal{std::move(master), std::move(slave)};
}

Result<> resize(int terminal, Size size) {
  const winsize window{.ws_row = size.rows, .ws_col = size.columns};
  if (::ioctl(terminal, TIOCSWINSZ, &window) < 0) return os_error(errno, "resize the terminal");
  return {};
}

std::optional<Size> size_of(int terminal) {
  winsize window{};
  if (::ioctl(terminal, TIOCGWINSZ, &window) < 0) return std::nullopt;
  return Size{window.ws_col, window.ws_row};
}

std::optional<pid_t> foreground_job(int master) {
  const pid_t group = ::tcgetpgrp(master);
  return group > 1 ? std::optional(group) : std::nullopt;
}

RawMode::RawMode(int terminal) : terminal_(terminal) {
  termios modes{};
  if (::tcgetattr(terminal, &modes) < 0) return;
  before_ = modes;
  ::cfmakeraw(&modes);
  ::tcsetattr(terminal, TCSADRAIN, &modes);
}

RawMode::~RawMode() {
  if (before_) ::tcsetattr(terminal_, TCSADRAIN, &*before_);
}

}  // namespace envd::pty
