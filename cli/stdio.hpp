// The standard descriptors. Their open files are shared with whoever started us, so they are never made non-blocking,
// and they may be non-blocking already.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "base/task.hpp"

namespace envd::cli {

// Writes to stdout and waits. If that fails the program ends: quietly if the reader has left, as SIGPIPE would have it.
void print(std::string_view text);
// One line on stderr, made printable, and ended as the terminal's mode requires.
void note(std::string_view line);
// Writes it all, and waits.
Result<> write_now(int fd, std::string_view data);

// These wait on the pool. One that is cancelled still takes place.
Task<Result<>> write_to(int fd, std::string data);
// Empty at the end.
Task<Result<std::string>> read_from(int fd);
// Waits for the writes that were cancelled.
Task<> until_written();

bool is_terminal(int fd);
bool is_null_device(int fd);

}  // namespace envd::cli
