#include "cli/session/terminal.hpp"

#include <csignal>

#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

termios mode_before_crash;

// Restores the terminal on fatal signals that a session does not handle on the loop, which would leave it in raw mode.
void restore_on_crash() {
  if (::tcgetattr(STDIN_FILENO, &mode_before_crash) < 0) return;
  struct sigaction action{};
  action.sa_flags = SA_RESETHAND;
  action.sa_handler = [](int number) {
    ::tcsetattr(STDIN_FILENO, TCSANOW, &mode_before_crash);
    ::raise(number);
  };
  for (const int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU}) {
    ::sigaction(number, &action, nullptr);
  }
}

}  // namespace

std::optional<msg::Size> terminal_size() {
  for (const int fd : {STDOUT_FILENO, STDIN_FILENO, STDERR_FILENO}) {
    const auto size = pty::size_of(fd);
    if (size && size->columns > 0 && size->rows > 0) return msg::Size{size->columns, size->rows};
  }
  return std::nullopt;
}

void Terminal::take(bool with_keyboard) {
  if (is_terminal(STDOUT_FILENO)) screen_.emplace();
  if (!with_keyboard || !is_terminal(STDIN_FILENO)) return;
  restore_on_crash();
  raw_.emplace(STDIN_FILENO);
}

void Terminal::restore() {
  if (screen_) {
    static_cast<void>(write_now(STDOUT_FILENO, screen_->undo() + (screen_->is_at_line_start() ? "" : "\r\n")));
  }
  screen_.reset();
  raw_.reset();
}

std::string Terminal::filter(std::string_view output, std::size_t replayed) {
  if (!screen_) return std::string(output);
  replayed = std::min(replayed, output.size());
  const std::string old = screen_->feed(output.substr(0, replayed), true);
  return old + screen_->feed(output.substr(replayed), false);
}

void Terminal::suspend() {
  const bool was_raw = is_raw();
  raw_.reset();
  ::raise(SIGSTOP);
  if (was_raw) raw_.emplace(STDIN_FILENO);
}

}  // namespace envd::cli
