#include "launcher/process.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "base/text.hpp"

namespace envd::launcher {
namespace {

Fd open_process(pid_t pid) { return Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); }

bool has_exited(const Fd& process, Duration limit) {
  pollfd watched{.fd = process.get(), .events = POLLIN};
  return ::poll(&watched, 1, static_cast<int>(to_millis(limit))) > 0;
}

std::set<ino_t> held_sockets(pid_t pid) {
  std::set<ino_t> inodes;
  const auto directory = open_at(AT_FDCWD, fmt::format("/proc/{}/fd", pid), O_RDONLY | O_DIRECTORY);
  if (!directory) return inodes;
  for_each_name(directory->get(), [&](std::string_view name, unsigned char) {
    struct stat status{};
    if (::fstatat(directory->get(), std::string(name).c_str(), &status, 0) == 0 && S_ISSOCK(status.st_mode)) {
      inodes.insert(status.st_ino);
    }
  });
  return inodes;
}

}  // namespace

std::optional<ProcessStatus> process_status(pid_t pid) {
  const auto stat = read_file(fmt::format("/proc/{}/stat", pid));
  if (!stat) return std::nullopt;
  // The command's name comes before these, in parentheses, and may hold anything.
  const auto fields = words(std::string_view(*stat).substr(stat->rfind(')') + 1));
  enum { state = 0, parent = 1, start_time = 19 };
  if (fields.size() <= start_time || fields[state] == "Z" || fields[state] == "X") return std::nullopt;
  return ProcessStatus{fields[state] == "T", parse_integer<pid_t>(fields[parent]).value_or(0),
                       std::string(fields[start_time])};
}

Result<std::vector<pid_t>> process_tree(pid_t root) {
  TRY_LET(names, list_names("/proc"));
  std::map<pid_t, std::vector<pid_t>> children;
  for (const std::string& name : names) {
    const auto pid = parse_integer<pid_t>(name);
    if (const auto status = pid ? process_status(*pid) : std::nullopt) children[status->parent].push_back(*pid);
  }
  std::vector<pid_t> tree = {root};
  for (std::size_t i = 0; i < tree.size(); ++i) {
    const std::vector<pid_t> next = std::move(children[tree[i]]);
    tree.insert(tree.end(), next.begin(), next.end());
  }
  return tree;
}

bool is_listening(pid_t pid, std::string_view name) {
  const std::set<ino_t> held = held_sockets(pid);
  const auto table = read_file(fmt::format("/proc/{}/net/unix", pid));
  if (!table) return false;
  enum { flags = 3, inode = 6, path = 7 };
  constexpr std::string_view accepting = "00010000";
  return std::ranges::any_of(lines(*table), [&](std::string_view line) {
    const auto row = words(line);
    return row.size() > path && row[path] == name && row[flags] == accepting &&
           held.contains(parse_integer<ino_t>(row[inode]).value_or(0));
  });
}

bool wait_for_exit(pid_t pid, Duration limit) {
  const Fd process = open_process(pid);
  return process ? has_exited(process, limit) : errno == ESRCH;
}

Result<> kill_and_wait(pid_t pid) {
  const Fd process = open_process(pid);
  if (!process || ::syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0) < 0) {
    return errno == ESRCH ? Result<>() : os_error(errno, "kill process {}", pid);
  }
  if (has_exited(process, step_timeout)) return {};
  return fail(Code::internal, "process {} survived SIGKILL for {} s", pid, step_timeout.count());
}

}  // namespace envd::launcher
