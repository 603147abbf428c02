// The standard descriptors. Their open file descriptions are shared with our parent, so we never set O_NONBLOCK on
// them, but it may be set already.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "base/task.hpp"

namespace envd::cli {

// A blocking write to stdout. If it fails the program exits: silently on EPIPE, as SIGPIPE would.
void print(std::string_view text);
// One line on stderr, made printable, and ended as the terminal's mode requires.
void note(std::string_view line);
// A blocking write of all of `data`.
Result<> write_now(int fd, std::string_view data);

// These block on a pool thread. A cancelled read or write still takes place.
Task<Result<>> write_to(int fd, std::string data);
// Empty at the end.
Task<Result<std::string>> read_from(int fd);
// Waits for the writes that were cancelled.
Task<> until_written();

bool is_terminal(int fd);
bool is_null_device(int fd);

}  // namespace envd::cli
