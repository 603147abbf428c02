#pragma once

#include <cstddef>
#include <functional>

#include "rpc/layered_stream.hpp"

namespace envd {

// A layer whose peer can make it hold memory, so that a server can count that in a budget.
class MeteredStream : public LayeredStream {
 public:
  using LayeredStream::LayeredStream;

  std::size_t footprint() const { return footprint_; }
  // Called from inside a read or write, so it must not destroy the stream.
  std::function<void(std::size_t footprint)> on_footprint;

 protected:
  void set_footprint(std::size_t bytes) {
    if (std::exchange(footprint_, bytes) != bytes && on_footprint) on_footprint(bytes);
  }

 private:
  std::size_t footprint_ = 0;
};

}  // namespace envd
