#include "scripted_stream.hpp"

namespace envd::fuzz {

Transfer ScriptedStream::try_read(std::span<char> into) {
  if (stalls()) return {0, EAGAIN};
  return {input_.next(into.size()).copy(into.data(), into.size())};
}

Transfer ScriptedStream::try_write(std::span<const std::string_view> pieces) {
  if (stalls()) return {0, EAGAIN};
  const std::size_t room = arrival_ == Arrival::whole ? -1 : std::size_t{3} << attempts_ % 9;
  std::size_t taken = 0;
  for (const std::string_view piece : pieces) {
    const std::string_view part = piece.substr(0, room - taken);
    written->append(part);
    taken += part.size();
  }
  return {taken};
}

Event::Wait ScriptedStream::next_turn() {
  static Event turn;
  post_to_loop([] { turn.notify(); });
  return turn.wait();
}

}  // namespace envd::fuzz
