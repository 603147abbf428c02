#pragma once

#include <cstddef>
#include <list>
#include <optional>

#include "base/event.hpp"

namespace envd::http {

// Tracks a server's connections and HTTP/2 streams. Unauthenticated ones share limits on their number and on their
// memory; past either limit, an old one is dropped.
class Callers {
 public:
  class Caller {
   public:
    explicit Caller(Callers& all);
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller();

    void trust();
    bool is_trusted() const { return is_trusted_; }
    // Sets how much memory the server now holds for this caller.
    void charge(std::size_t bytes);
    // Waits until the caller is evicted. Its owner must then close it.
    Task<> until_dropped();

   private:
    friend class Callers;
    void leave_queue();
    void drop();

    Callers& all_;
    std::optional<std::list<Caller*>::iterator> place_;
    std::size_t charged_ = 0;
    bool is_trusted_ = false;
    Event dropped_;
  };

  Callers(std::size_t max_unauthenticated, std::size_t unauthenticated_memory)
      : max_unauthenticated_(max_unauthenticated), max_memory_(unauthenticated_memory) {}

  std::size_t trusted() const { return trusted_; }
  // False if there is no unauthenticated caller.
  bool drop_oldest();

 private:
  void drop_large();

  std::size_t max_unauthenticated_;
  std::size_t max_memory_;
  std::list<Caller*> unauthenticated_;  // oldest first
  std::size_t memory_ = 0;
  std::size_t freed_ = 0;  // since the last release_memory()
  std::size_t trusted_ = 0;
};

}  // namespace envd::http
