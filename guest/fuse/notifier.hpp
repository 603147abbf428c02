// Sends cache invalidations for one mount to the guest's kernel.
//
// It needs its own thread: the kernel may block a notification until a request is answered, so the relay must stay free
// to answer it.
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

  // Queues a notification. Returns false if the queue is full.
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
