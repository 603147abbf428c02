// `push` and `pull`.
#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "cli/entries.hpp"
#include "cli/stdio.hpp"
#include "cli/transfer.hpp"
#include "fs/path.hpp"

namespace envd::cli {
namespace {

// Resolves a local path as the kernel does. The fs layer would treat "~" and ".." as it does in a client's request.
std::string local_path(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  if (::realpath(path.c_str(), real.data())) return real.data();
  return path.starts_with('/') ? path : fs::join_path(fs::Caller::self().home, path);
}

struct FilePlace {
  std::string directory;
  std::string name;
};

FilePlace split_off_name(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string::npos) return {".", path};
  return {path.substr(0, slash + 1), path.substr(slash + 1)};
}

class Copy : public Command {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"exclude", "GLOB", "leave out what matches, as tar does; repeatable"}, excluded_);
    flags.add({"compress,z", "", "use gzip, for a slow link"}, compresses_);
    flags.add({"quiet,q", "", "show no progress"}, is_quiet_);
  }

  Result<> check(const std::vector<std::string>& operands) override {
    if (operands[0].empty() || operands[1].empty()) return fail(Code::invalid_argument, "a path is empty");
    return require_utf8({operands[remote_operand()]});
  }

 protected:
  virtual std::size_t remote_operand() const = 0;

  std::vector<std::string> excluded_;
  bool compresses_ = false;
  bool is_quiet_ = false;
};

class Push final : public Copy {
 public:
  Task<Result<int>> run(Invocation& invocation) override {
    Remote& remote = invocation.remote;
    const std::string& source = invocation.operands[0];
    const std::string& destination = invocation.operands[1];
    if (source == "-") co_return co_await push_content(remote, STDIN_FILENO, destination);

    struct stat status{};
    if (::stat(source.c_str(), &status) < 0) co_return os_error(errno, "read '{}'", source);
    FilePlace place{destination, ""};
    const bool is_file = !S_ISDIR(status.st_mode);
    if (is_file) {
      CO_TRY_LET(existing, co_await find_remote(remote, destination));
      const bool goes_inside = existing ? existing->type == msg::FileType::directory : destination.ends_with('/');
      place = goes_inside ? FilePlace{destination, std::string(fs::base_name(source))} : split_off_name(destination);
      // Use /files here: an archive would replace a symlink, and cannot write to a device or be built from a pipe. The
      // agent decides whether a symlink may be followed, since the workload may have planted it.
      if (!S_ISREG(status.st_mode) || (existing && !goes_inside && kind_of(*existing) != "file")) {
        CO_TRY_LET(content, open_at(AT_FDCWD, source, O_RDONLY));
        co_return co_await push_content(remote, content.get(), fs::join_path(place.directory, place.name));
      }
    }
    const fs::PackOptions options{.exclude = excluded_, .gzip = compresses_, .file_name = is_file ? place.name : "."};
    Progress progress(!is_quiet_, is_file && !compresses_ ? status.st_size : 0);
    http::RequestHead head = remote.request("POST", "/archive", http::Query().add("path", place.directory));
    CO_TRY_LET(totals, co_await upload_archive(remote, std::move(head), local_path(source), options, progress));
    progress.finish("Pushed", totals);
    co_return 0;
  }

 private:
  std::size_t remote_operand() const override { return 1; }

  // Writes like a shell's ">": an existing file keeps its mode.
  Task<Result<int>> push_content(Remote& remote, int fd, std::string destination) const {
    http::RequestHead head = remote.request("POST", "/files", http::Query().add("path", destination));
    head.headers.set("Content-Type", "application/octet-stream");
    Progress progress(!is_quiet_ && !is_terminal(fd), 0);
    BodySource source = [fd] { return read_from(fd); };
    CO_TRY(co_await upload(remote, std::move(head), std::move(source), progress));
    progress.finish("Pushed", {.files = 1, .bytes = progress.done()});
    co_return 0;
  }
};

class Pull final : public Copy {
 public:
  Task<Result<int>> run(Invocation& invocation) override {
    Remote& remote = invocation.remote;
    const std::string& source = invocation.operands[0];
    const std::string& destination = invocation.operands[1];
    if (destination == "-") {
      CO_TRY(co_await print_remote_file(remote, source));
      co_return 0;
    }

    CO_TRY_LET(entry, co_await stat_remote(remote, source));
    const bool is_file = entry.type != msg::FileType::directory;
    struct stat status{};
    const bool exists = ::stat(destination.c_str(), &status) == 0;
    if (!exists && ::lstat(destination.c_str(), &status) == 0) {
      invocation.advice = "Remove the link, or name what it should lead to.";
      co_return fail(Code::invalid_argument, "'{}' is a link to nothing", destination);
    }
    if (exists && !S_ISDIR(status.st_mode)) {
      if (!is_file) {
        invocation.advice = "Name a directory for it.";
        co_return fail(Code::invalid_argument, "'{}' is a directory, and '{}' is not", source, destination);
      }
      if (!S_ISREG(status.st_mode) || is_stdout(status))
        co_return co_await write_in_place(remote, source, destination, status);
    }
    const FilePlace place = is_file ? place_file(source, destination) : FilePlace{local_path(destination), ""};
    if (!is_file && would_overwrite_local_files(source, destination)) {
      invocation.advice = fmt::format("Name a directory for it, or write '{}/' to put its contents there.", source);
      co_return fail(Code::invalid_argument, "'{}' is a directory, and '{}' has files of its own", source, destination);
    }
    http::Query query;
    query.add("path", source);
    for (const std::string& pattern : excluded_) query.add("exclude", pattern);
    if (compresses_) query.add("compress", "gzip");

    Progress progress(!is_quiet_, kind_of(entry) == "file" && !compresses_ ? entry.size : 0);
    const fs::UnpackOptions options{.file_name = place.name};
    const auto totals =
        co_await download_archive(remote, remote.request("GET", "/archive", query), place.directory, options, progress);
    if (!totals) {
      const Error& error = totals.error();
      if (error.status == 0 && error.code == Code::invalid_argument) {
        invocation.advice = "The files before it were kept. Leave it out with --exclude, or pull to a new place.";
      } else if (error.status == 0 && error.code == Code::canceled) {
        invocation.advice = "The link dropped, or the agent could not read a file: its log says which.";
      }
      co_return error;
    }
    // The archive has no entry for the directory itself.
    if (!is_file && !exists && ::chmod(place.directory.c_str(), entry.mode & 0777) < 0 && errno != EPERM) {
      co_return os_error(errno, "set the mode of '{}'", destination);
    }
    progress.finish("Pulled", *totals);
    co_return 0;
  }

 private:
  std::size_t remote_operand() const override { return 0; }

  static bool is_stdout(const struct stat& status) {
    struct stat out{};
    return ::fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == status.st_dev && out.st_ino == status.st_ino;
  }

  // For destinations that must be written to and never replaced: a device, a FIFO, /dev/stdout, a shell's >(command).
  static Task<Result<int>> write_in_place(Remote& remote, std::string source, std::string destination,
                                          struct stat status) {
    if (!is_stdout(status)) {
      CO_TRY_LET(sink, open_at(AT_FDCWD, destination, O_WRONLY | O_NOCTTY));
      if (::dup2(sink.get(), STDOUT_FILENO) < 0) co_return os_error(errno, "write '{}'", destination);
    }
    CO_TRY(co_await print_remote_file(remote, source));
    co_return 0;
  }

  // In `pull report .` the untrusted guest decides whether "report" is a directory, whose files would overwrite ours.
  static bool would_overwrite_local_files(const std::string& source, const std::string& destination) {
    if (source.ends_with('/') || fs::base_name(source) == ".") return false;
    const std::string real = local_path(destination);
    const char* home = std::getenv("HOME");
    const std::string_view last = fs::base_name(destination);
    if (last != "." && last != ".." && !(home && real == local_path(home))) return false;
    const auto names = list_names(real);
    return names && !names->empty();
  }

  // The file name comes from the command line, never from the guest.
  static FilePlace place_file(const std::string& source, const std::string& destination) {
    struct stat status{};
    const bool exists = ::stat(destination.c_str(), &status) == 0;
    const bool goes_inside = exists ? S_ISDIR(status.st_mode) : destination.ends_with('/');
    if (goes_inside) return {local_path(destination), std::string(fs::base_name(source))};
    return split_off_name(local_path(destination));
  }
};

}  // namespace

extern constexpr CommandInfo push_command{
    .name = "push",
    .operands = "SOURCE DESTINATION",
    .least = 2,
    .most = 2,
    .summary = "Copy a file or a tree into the guest",
    .details =
        "DESTINATION becomes a copy of SOURCE, with its modes, times and links; what else it holds stays.\n"
        "A file that is pushed to a directory goes inside it. A SOURCE of '-' is stdin.\n",
    .examples =
        "envd push --exclude .git --exclude '*.o' . project\n"
        "envd push notes.txt /tmp/\n"
        "date | envd push - stamp.txt\n",
    .make = make_command<Push>,
};

extern constexpr CommandInfo pull_command{
    .name = "pull",
    .operands = "SOURCE DESTINATION",
    .least = 2,
    .most = 2,
    .summary = "Copy a file or a tree out of the guest",
    .details =
        "DESTINATION becomes a copy of SOURCE, with its modes, times and links; what else it holds stays.\n"
        "A file that is pulled to a directory goes inside it. A DESTINATION of '-' is stdout.\n"
        "Whatever the guest sends, nothing is written outside DESTINATION.\n",
    .examples =
        "envd pull --exclude node_modules project ./project\n"
        "envd pull /var/log/app.log .\n",
    .make = make_command<Pull>,
};

}  // namespace envd::cli
