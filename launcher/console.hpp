// A guest's console. The VMM writes it to a pipe, and a small daemon keeps the end of that in console.log. The file is
// thus bounded whatever the guest prints, and can be read while the VMM is stopped and after it has died.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "base/flags.hpp"

namespace envd::launcher {

// The most console output, in bytes, that the `status` verb returns.
inline constexpr std::size_t console_tail_size = 4096;

// Returns the pipe's write end, for the VMM. The file never exceeds its size limit, and keeps at least half that much
// of the latest output. The recorder exits when every copy of the write end is closed.
Result<Fd> start_console_recorder(const std::string& directory, bool keep_long_log);
Result<> kill_console_recorder(const std::string& directory);
// Waits briefly for the recorder to finish, if the VMM has exited.
std::string console_tail(const std::string& directory, bool vmm_has_exited);
// Appends the console output to the error's message, escaped for a terminal.
Error with_console(const Error& error, std::string_view console);

// The recorder itself: `envd-launcher record-console LIMIT`, in the sandbox's directory.
inline constexpr std::string_view record_console_command = "record-console";
int record_console(Arguments arguments);

}  // namespace envd::launcher
