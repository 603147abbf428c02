#include "base/handover.hpp"

#include <atomic>
#include <map>

#include "base/event.hpp"

namespace envd::handover {
namespace {

std::atomic<bool> pausing;
Attempt* attempt = nullptr;

// Never destroyed: coroutines may still wait on it when the program exits.
Event& changed() {
  static auto* const event = new Event;
  return *event;
}

std::map<int, Fd>& inherited() {
  static std::map<int, Fd> descriptors;
  return descriptors;
}

}  // namespace

bool is_pausing() { return pausing; }

void set_pausing(bool is_on) {
  pausing = is_on;
  changed().notify();
}

Task<> until_pausing() {
  while (!pausing) co_await changed().wait();
}

Task<> until_unpaused() {
  while (pausing) co_await changed().wait();
}

Error busy(std::string_view what) { return {Code::unavailable, std::string(what)}; }

Attempt::Attempt() { attempt = this; }

Attempt::~Attempt() { attempt = nullptr; }

int keep(int fd) {
  if (fd >= 0) attempt->descriptors.push_back(fd);
  return fd;
}

void hold(std::unique_lock<std::mutex> lock) { attempt->locks.push_back(std::move(lock)); }

Inheritance::Inheritance(const std::vector<int>& descriptors) {
  for (const int number : descriptors) {
    if (::fcntl(number, F_SETFD, FD_CLOEXEC) == 0) inherited().try_emplace(number, number);
  }
}

Inheritance::~Inheritance() { inherited().clear(); }

Fd take(int number) {
  auto node = inherited().extract(number);
  return node ? std::move(node.mapped()) : Fd();
}

}  // namespace envd::handover
