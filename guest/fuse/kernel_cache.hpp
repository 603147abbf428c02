// What the guest's kernel has cached of one mount, and the thread that tells it what is out of date.
//
// That takes a thread of its own: the kernel may make a notification wait for a request, which the relay must be free
// to answer.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>

namespace envd::guest {

class KernelCache {
 public:
  KernelCache(int device, std::string path) : device_(device), path_(std::move(path)) {}

  // Counts the nodes that an answer gives the kernel.
  void note_answer(std::uint32_t opcode, std::string_view body);
  // Gives whether the kernel is done with the node.
  bool forget(std::uint64_t node, std::uint64_t lookups);
  bool has(std::uint64_t node);

  void invalidate(std::string_view notification);
  void invalidate_all();

  // The thread's body.
  void run();
  void stop();

 private:
  int device_;
  std::string path_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::unordered_map<std::uint64_t, std::uint64_t> lookups_;
  std::deque<std::string> notifications_;
  bool is_all_stale_ = false;
  bool is_stopped_ = false;
};

}  // namespace envd::guest
