#include "launcher/files.hpp"

#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "launcher/contract.hpp"
#include "launcher/process.hpp"

namespace envd::launcher {
namespace {

// With its final slash, and empty for a bare name.
std::string_view directory_part(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

std::string_view without_partial_start(std::string_view text) {
  const auto is_continuation = [](char byte) { return (byte & 0xC0) == 0x80; };
  for (int i = 0; i < 3 && !text.empty() && is_continuation(text.front()); ++i) text.remove_prefix(1);
  return text;
}

}  // namespace

std::string_view base_name(std::string_view path) { return path.substr(directory_part(path).size()); }

std::string path_in(std::string_view directory, std::string_view path) {
  if (path.starts_with('/') || directory.empty()) return std::string(path);
  return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", path);
}

Result<std::string> absolute(const std::string& path) {
  if (path.starts_with('/')) return path;
  TRY_LET(here, real_path("."));
  return path_in(here, path);
}

Result<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  if (!::realpath(path.c_str(), resolved.data())) return os_error(errno, "resolve '{}'", path);
  return std::string(resolved.data());
}

std::optional<std::string> follow_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return std::nullopt;
  return path_in(directory_part(path), std::string_view(target.data(), size));
}

Result<std::string> own_executable() { return real_path("/proc/self/exe"); }

std::optional<std::string> find_program(const std::string& name) {
  const std::string search = contains(name, "/") ? "" : setting("PATH", "/bin:/usr/bin");
  for (const std::string_view directory : split(search, ':')) {
    const auto path = absolute(path_in(directory, name));
    if (path && file_size(*path) && ::access(path->c_str(), X_OK) == 0) return *path;
  }
  return std::nullopt;
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::optional<std::int64_t> file_size(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

std::string read_tail(const std::string& path, std::size_t limit) {
  const auto file = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
  if (!file) return "";
  const off_t start = std::max<off_t>(0, ::lseek(file->get(), 0, SEEK_END) - static_cast<off_t>(limit));
  std::string bytes(limit, '\0');
  bytes.resize(std::max<ssize_t>(0, ::pread(file->get(), bytes.data(), limit, start)));
  // Each invalid byte becomes a three-byte U+FFFD, so the text is cut to the limit again.
  const std::string text = to_valid_utf8(without_partial_start(bytes));
  return std::string(without_partial_start(std::string_view(text).substr(text.size() - std::min(text.size(), limit))));
}

Result<Fd> create_file(const std::string& path) { return open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0666); }

Result<> write_file(const std::string& path, std::string_view content) {
  TRY_LET(file, create_file(path));
  if (auto written = write_all(file.get(), content); !written) return written.error().with_context(path);
  return {};
}

Result<> make_directory(const std::string& path, mode_t mode) {
  if (::mkdir(path.c_str(), mode) < 0) return os_error(errno, "create '{}'", path);
  return {};
}

Result<> link_file(const std::string& source, const std::string& target) {
  if (::link(source.c_str(), target.c_str()) < 0) return os_error(errno, "link '{}' as '{}'", source, target);
  return {};
}

Result<> move_path(const std::string& source, const std::string& target) {
  if (::rename(source.c_str(), target.c_str()) < 0) return os_error(errno, "move '{}' to '{}'", source, target);
  return {};
}

Result<> unlink_file(const std::string& path) {
  if (::unlink(path.c_str()) < 0 && errno != ENOENT) return os_error(errno, "remove '{}'", path);
  return {};
}

Result<> sync_path(const std::string& path) {
  TRY_LET(file, open_at(AT_FDCWD, path, O_RDONLY));
  if (::fsync(file.get()) < 0) return os_error(errno, "write '{}'", path);
  return {};
}

Result<> sync_files_in(const std::string& directory) {
  TRY_LET(names, list_names(directory));
  for (const std::string& name : names) {
    if (const std::string path = path_in(directory, name); file_size(path)) TRY(sync_path(path));
  }
  return sync_path(directory);
}

Result<> copy_file(const std::string& source, const std::string& target) {
  return run_tool({"cp", "--reflink=auto", "--no-preserve=mode", source, target});
}

Result<> run_tool(const std::vector<std::string>& command) {
  TRY_LET(errors, make_pipe());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, errors.write.get(), fd);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, command[0].c_str(), &actions, nullptr, c_strings(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return os_error(error, "run {}", command[0]);

  errors.write = Fd();
  TRY_LET(said, read_all(errors.read.get(), 1 << 16));
  int status = -1;
  ::waitpid(pid, &status, 0);
  if (status != 0) return fail(Code::internal, "{} failed: {}", command[0], trim(said));
  return {};
}

}  // namespace envd::launcher
