#include "base/signals.hpp"

#include <sys/signalfd.h>

#include <csignal>
#include <cstring>
#include <stdexcept>

#include "base/text.hpp"

namespace envd {
namespace {

Fd open_signalfd(const std::vector<int>& numbers) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int number : numbers) ::sigaddset(&set, number);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  Fd fd(::signalfd(-1, &set, SFD_CLOEXEC));
  if (!fd) throw std::runtime_error(os_error(errno, "signalfd").message);
  return fd;
}

Task<int> next_field(Pollable& source, std::uint32_t signalfd_siginfo::* field) {
  signalfd_siginfo info{};
  while (::read(source.fd(), &info, sizeof info) != sizeof info) co_await source.readable();
  co_return static_cast<int>(info.*field);
}

}  // namespace

Signals::Signals(const std::vector<int>& numbers) : source_(open_signalfd(numbers)) {}

Task<int> Signals::next() { return next_field(source_, &signalfd_siginfo::ssi_signo); }

Task<pid_t> Signals::next_sender() { return next_field(source_, &signalfd_siginfo::ssi_pid); }

std::optional<int> parse_signal(std::string_view text) {
  const std::string wanted = to_upper(trim(text));
  for (int number = 1; number < NSIG; ++number) {
    const std::string name = signal_name(number);
    if (wanted == name || "SIG" + wanted == name || wanted == std::to_string(number)) return number;
  }
  return std::nullopt;
}

std::string signal_name(int number) {
  const char* name = ::sigabbrev_np(number);
  return name ? fmt::format("SIG{}", name) : std::to_string(number);
}

}  // namespace envd
