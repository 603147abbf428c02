#pragma once

#include <memory>
#include <string>

#include "base/stream.hpp"

namespace envd::process {

// Our end of a command's stdout, stderr or terminal, read in pieces that the output log can keep as they are.
//
// Heavy output costs mostly wake-ups, so a pipe that is found full is enlarged (F_SETPIPE_SZ), and then read in larger
// pieces. Only a few are enlarged at once, since a reader that stalls holds on to a piece.
//
// At full speed such output and its client keep every core busy, and a keystroke's echo queues behind them for
// milliseconds. So just after terminal input, heavy output is read in pieces of the usual size, with pauses.
class OutputPipe final : public Stream {
 public:
  using Stream::Stream;
  OutputPipe(const OutputPipe&) = delete;
  OutputPipe& operator=(const OutputPipe&) = delete;
  ~OutputPipe() override;

  static void note_keystroke();
  // How long to pause after a piece of this size.
  static Duration pause_after(std::size_t size);

  std::size_t bytes_waiting() const;
  std::string read_piece(Transfer& outcome);

 private:
  void widen();

  bool is_wide_ = false;
};

}  // namespace envd::process
