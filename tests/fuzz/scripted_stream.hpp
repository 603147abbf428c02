#pragma once

#include <memory>
#include <string>

#include "base/stream.hpp"
#include "fuzz.hpp"

namespace envd::fuzz {

// A peer that sends `input` and closes, and accepts all writes. When input arrives in pieces, the stream also
// stalls and makes short writes.
class ScriptedStream final : public Stream {
 public:
  ScriptedStream(std::string_view input, Arrival arrival)
      : Stream(Fd()), bytes_(input), input_(bytes_, arrival), arrival_(arrival) {}

  Transfer try_read(std::span<char> into) override;
  Transfer try_write(std::span<const std::string_view> pieces) override;
  Event::Wait readable() override { return next_turn(); }
  Event::Wait writable() override { return next_turn(); }
  void shutdown_write() override {}
  bool is_plain() const override { return false; }

  std::string_view unread() const { return input_.rest(); }
  // Shared, because a server destroys the streams that it is given.
  const std::shared_ptr<std::string> written = std::make_shared<std::string>();

 private:
  bool stalls() { return arrival_ == Arrival::in_pieces && ++attempts_ % 7 == 0; }
  static Event::Wait next_turn();

  std::string bytes_;  // a copy, since a stream that is closed in the background outlives the input
  Pieces input_;
  Arrival arrival_;
  std::size_t attempts_ = 0;
};

}  // namespace envd::fuzz
