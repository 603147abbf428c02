// Tells the guest's kernel what it has cached of one mount that is out of date.
//
// That takes a thread of its own: the kernel may make a notification wait for a request, which the relay must be free
// to answer.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

namespace envd::guest {

class Notifier {
 public:
  Notifier(int device, std::string path) : device_(device), path_(std::move(path)) {}

  // False if too many wait already.
  bool pass_on(std::string_view notification);
  // Drops every name that is not in use, and the attributes and content of these nodes.
  void drop_all(std::vector<std::uint64_t> nodes);
  bool is_idle();

  // The thread's body.
  void run();
  void stop();

 private:
  bool has_work() const { return !stale_.empty() || !notifications_.empty(); }

  int device_;
  std::string path_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::string> notifications_;
  std::vector<std::uint64_t> stale_;
  bool is_busy_ = false;
  bool is_stopped_ = false;
};

}  // namespace envd::guest
