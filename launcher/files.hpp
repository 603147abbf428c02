// Paths and files, as far as launchers need them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

namespace envd::launcher {

std::string_view base_name(std::string_view path);
// `path` itself if it is absolute.
std::string path_in(std::string_view directory, std::string_view path);
// Does not resolve links.
Result<std::string> absolute(const std::string& path);
Result<std::string> real_path(const std::string& path);
// The path that a symbolic link names; nothing if `path` is not a link.
std::optional<std::string> follow_link(const std::string& path);
Result<std::string> own_executable();
// As a shell would find it, and made absolute.
std::optional<std::string> find_program(const std::string& name);

bool exists(const std::string& path);
// Nothing unless it is a regular file.
std::optional<std::int64_t> file_size(const std::string& path);
// The end of a file as valid UTF-8, in at most `limit` bytes. Empty if it cannot be read.
std::string read_tail(const std::string& path, std::size_t limit);

Result<Fd> create_file(const std::string& path);
Result<> write_file(const std::string& path, std::string_view content);
Result<> make_directory(const std::string& path, mode_t mode = 0777);
Result<> link_file(const std::string& source, const std::string& target);
Result<> move_path(const std::string& source, const std::string& target);
// Succeeds if the file does not exist.
Result<> unlink_file(const std::string& path);
// Calls fsync on a file or a directory.
Result<> sync_path(const std::string& path);
// The same for a directory and the regular files in it.
Result<> sync_files_in(const std::string& directory);
// Keeps holes, and shares blocks where the filesystem can.
Result<> copy_file(const std::string& source, const std::string& target);
// Runs a program such as cp to its end. The error has what it printed.
Result<> run_tool(const std::vector<std::string>& command);

}  // namespace envd::launcher
