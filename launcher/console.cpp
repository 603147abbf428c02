#include "launcher/console.hpp"

#include <poll.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "launcher/contract.hpp"
#include "launcher/daemon.hpp"
#include "launcher/files.hpp"

namespace envd::launcher {
namespace {

constexpr const char* console_file = "console.log";
constexpr std::size_t batch_size = 16 << 10;
constexpr int batch_millis = 10;

Daemon recorder_in(const std::string& directory) { return {directory, "console-recorder"}; }

// Moves the last `kept` bytes to the start of the file, in place so that `tail -f` goes on working.
Result<> keep_end(int file, off_t kept) {
  const off_t dropped = ::lseek(file, 0, SEEK_END) - kept;
  std::array<char, batch_size> buffer;
  ::lseek(file, 0, SEEK_SET);
  for (off_t moved = 0; moved < kept;) {
    const ssize_t got = ::pread(file, buffer.data(), buffer.size(), dropped + moved);
    if (got <= 0) return os_error(got < 0 ? errno : EIO, "read");
    TRY(write_all(file, std::string_view(buffer.data(), got)));
    moved += got;
  }
  if (::ftruncate(file, kept) < 0) return os_error(errno, "truncate");
  return {};
}

Result<> append(int file, std::string_view bytes, off_t limit) {
  if (::lseek(file, 0, SEEK_END) + std::ssize(bytes) > limit) TRY(keep_end(file, limit / 2));
  return write_all(file, bytes);
}

Result<> record(off_t limit) {
  TRY_LET(file, open_at(AT_FDCWD, console_file, O_RDWR));
  std::array<char, batch_size> buffer;
  while (const ssize_t got = ::read(STDIN_FILENO, buffer.data(), std::min<std::size_t>(buffer.size(), limit / 2))) {
    if (got < 0) return os_error(errno, "read the console");
    // Ignore errors: a full disk loses this batch, but recording must continue.
    std::ignore = append(file.get(), std::string_view(buffer.data(), got), limit);
    // A serial port sends a byte at a time. This sleep batches them and bounds the cost of a flood. The VMM's exit ends
    // it.
    pollfd hangup{.fd = STDIN_FILENO};
    ::poll(&hangup, 1, batch_millis);
  }
  return {};
}

}  // namespace

Result<Fd> start_console_recorder(const std::string& directory, bool keep_long_log) {
  const std::size_t limit = keep_long_log ? 16 << 20 : 64 << 10;
  TRY_LET(self, own_executable());
  TRY_LET(pipe, make_pipe());
  TRY(write_file(path_in(directory, console_file), ""));
  TRY(recorder_in(directory).start(
      {.command = {self, std::string(record_console_command), std::to_string(limit)}, .input = pipe.read.get()}));
  return std::move(pipe.write);
}

Result<> kill_console_recorder(const std::string& directory) { return recorder_in(directory).kill(); }

std::string console_tail(const std::string& directory, bool vmm_has_exited) {
  if (vmm_has_exited) recorder_in(directory).exits_within(2s);
  return read_tail(path_in(directory, console_file), console_tail_size);
}

Error with_console(const Error& error, std::string_view console) {
  Error extended = error;
  if (!trim(console).empty()) extended.message += "\nThe guest's console ends with:";
  for (const std::string_view line : lines(console)) extended.message += "\n" + printable(line);
  return extended;
}

int record_console(Arguments arguments) {
  const off_t limit = arguments.size() == 1 ? parse_integer<off_t>(arguments.front()).value_or(0) : 0;
  const Result<> outcome = limit < 2 ? fail(Code::invalid_argument, "expected a limit in bytes") : record(limit);
  if (!outcome) warn(outcome.error().message);
  return outcome ? 0 : 1;
}

}  // namespace envd::launcher
