#include "process/output_pipe.hpp"

#include <sys/ioctl.h>

#include <algorithm>

#include "process/output_log.hpp"

namespace envd::process {
namespace {

constexpr int wide_pipe_size = 1 << 20;
constexpr std::size_t smallest_read = 4096;

constexpr Duration typing_window = 20ms;
constexpr Duration typing_pause = 200us;

int wide_pipes_left = 4;
TimePoint typing_until;

bool is_typing() { return Clock::now() < typing_until; }

}  // namespace

OutputPipe::~OutputPipe() {
  if (is_wide_) ++wide_pipes_left;
}

void OutputPipe::note_keystroke() { typing_until = Clock::now() + typing_window; }

Duration OutputPipe::pause_after(std::size_t size) {
  return size >= OutputLog::usual_piece / 4 && is_typing() ? typing_pause : 0s;
}

std::size_t OutputPipe::bytes_waiting() const {
  int count = 0;
  ::ioctl(fd(), FIONREAD, &count);
  return count;
}

std::string OutputPipe::read_piece(Transfer& outcome) {
  const std::size_t most = is_wide_ && !is_typing() ? OutputLog::largest_piece : OutputLog::usual_piece;
  std::string piece(std::clamp(bytes_waiting(), smallest_read, most), '\0');
  outcome = try_read(piece);
  piece.resize(outcome.bytes);
  if (!is_wide_ && outcome.bytes == most) widen();
  return piece;
}

void OutputPipe::widen() {
  is_wide_ = wide_pipes_left > 0 && ::fcntl(fd(), F_SETPIPE_SZ, wide_pipe_size) >= 0;
  if (is_wide_) --wide_pipes_left;
}

}  // namespace envd::process
