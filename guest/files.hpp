// The few file operations that setting up a machine takes. They block.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace envd::guest {

// For files that outlive the agent but not the machine. It is world-readable; each secret file has its own mode.
inline constexpr std::string_view run_directory = "/run/envd";
std::string run_path(std::string_view name);

// A file that does not exist is empty.
Result<std::string> read_if_present(const std::string& path);
// Replaces the file atomically. Creates the directory, writes through a symlink, and leaves alone a file that has this
// content already. It does not fsync, which would be too slow for /init.
Result<> put_file(const std::string& path, std::string_view content, mode_t mode = 0644);
// With every symlink followed; unchanged if it does not exist.
std::string resolved(const std::string& path);
bool is_in_memory(const std::string& path);

}  // namespace envd::guest
