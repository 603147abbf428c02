#pragma once

#include <cstddef>
#include <list>
#include <optional>

#include "base/event.hpp"

namespace envd::http {

// A server's connections and HTTP/2 streams. Those that have proved no token share a bound on their number and on their
// memory, past which an old one is dropped.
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
    // How much memory it makes the server hold now.
    void charge(std::size_t bytes);
    // Its owner must then end it.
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

  Callers(std::size_t most_unauthenticated, std::size_t their_memory)
      : most_unauthenticated_(most_unauthenticated), most_memory_(their_memory) {}

  std::size_t trusted() const { return trusted_; }
  // False if there is no unauthenticated caller.
  bool drop_oldest();

 private:
  void drop_large();

  std::size_t most_unauthenticated_;
  std::size_t most_memory_;
  std::list<Caller*> unauthenticated_;  // oldest first
  std::size_t memory_ = 0;
  std::size_t freed_ = 0;  // since memory was last given back
  std::size_t trusted_ = 0;
};

}  // namespace envd::http
