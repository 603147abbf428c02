#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/fields.hpp"
#include "base/stream.hpp"

namespace envd {

// Copies between two streams, both ways, forwarding each end-of-file, until both directions have ended or either side
// fails.
class Relay {
 public:
  // One direction's data that has been read and not yet written, in memory or in a pipe.
  struct Flow {
    std::string unsent;
    int pipe = -1;
    std::size_t in_pipe = 0;
    bool has_ended = false;
    void describe(Fields& f) {
      f.bytes(1, "unsent", unsent).add(2, "pipe", pipe).add(3, "in_pipe", in_pipe).add(4, "has_ended", has_ended);
    }
  };
  struct State {
    Flow there, back;
    void describe(Fields& f) { f.add(1, "there", there).add(2, "back", back); }
  };

  Relay() = default;
  explicit Relay(const State& state);

  // Call it only once.
  Task<Result<>> run(Stream& a, Stream& b);
  Result<State> save() const;
  // Like save(), but moves any data in a pipe into memory. The relay must then be cancelled before it next runs.
  Result<State> take_buffered();

 private:
  struct Direction {
    Task<Result<>> copy_all(Stream& from, Stream& to);
    Task<Result<>> splice_burst(Stream& from, Stream& to);
    Task<Result<>> empty_pipe(Stream& to);
    Task<Result<>> write(Stream& to, std::string_view data);
    Result<std::string> take_from_pipe();

    std::string inherited;
    std::string_view unsent;
    int pipe = -1;
    std::size_t in_pipe = 0;
    bool has_ended = false;
  };

  Task<> copy(Direction& direction, Stream& from, Stream& to);

  std::array<Direction, 2> directions_;
  Result<> outcome_;
  std::size_t runs_ = 0;  // 1 while it runs
};

Task<Result<>> relay(Stream& a, Stream& b);

}  // namespace envd
