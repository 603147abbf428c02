#include "process/cgroup.hpp"

#include <sys/epoll.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "base/blocking.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"

namespace envd::process {
namespace {

// The number after `key` in a file of "key number" lines, or with no key the file's only number.
std::optional<std::int64_t> read_number(int directory, const std::string& file, std::string_view key = {}) {
  const auto text = read_file(file, directory);
  for (const std::string_view line : lines(text ? std::string_view(*text) : "")) {
    if (key.empty()) return parse_integer<std::int64_t>(line);
    if (cut(line, ' ').first == key) return parse_integer<std::int64_t>(cut(line, ' ').second);
  }
  return std::nullopt;
}

std::vector<std::string> children_of(const std::string& path) {
  std::vector<std::string> children;
  const auto names = list_names(path);
  if (!names) return children;
  for (const std::string& name : *names) {
    std::string child = fmt::format("{}/{}", path, name);
    if (struct stat status{}; ::lstat(child.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
      children.push_back(std::move(child));
    }
  }
  return children;
}

bool signal_below(const std::string& path, int signal) {
  const auto members = read_file(path + "/cgroup.procs");
  for (const std::string_view line : lines(members ? std::string_view(*members) : "")) {
    if (const auto pid = parse_integer<pid_t>(line); pid > 1) ::kill(*pid, signal);
  }
  for (const std::string& child : children_of(path)) signal_below(child, signal);
  return static_cast<bool>(members);
}

Result<> apply(const Limits& limits, int directory) {
  const auto set = [directory](std::string_view limit, const std::string& file, const std::string& value) -> Result<> {
    auto written = write_control(file, value, directory);
    if (!written) return written.error().with_context(limit).with_code(Code::invalid_argument);
    return {};
  };
  if (limits.memory_bytes > 0) {
    TRY(set("limits.memoryBytes", "memory.max", std::to_string(limits.memory_bytes)));
    std::ignore = write_control("memory.swap.max", "0", directory);  // absent without swap
  }
  if (limits.cpu_millis > 0) {
    // The kernel's least quota is 1 ms, so a small share needs a long period.
    const std::uint64_t period = limits.cpu_millis < 10 ? 1'000'000 : 100'000;
    TRY(set("limits.cpuMillis", "cpu.max", fmt::format("{} {}", period * limits.cpu_millis / 1000, period)));
  }
  if (limits.pids > 0) TRY(set("limits.pids", "pids.max", std::to_string(limits.pids)));
  return {};
}

// cgroup.events signals a change with EPOLLPRI only; a nested epoll turns that into readability.
Task<Result<>> until_unpopulated(int directory) {
  CO_TRY_LET(events, open_at(directory, "cgroup.events", O_RDONLY));
  Pollable changes(Fd(::epoll_create1(EPOLL_CLOEXEC)));
  epoll_event interest{.events = EPOLLPRI};
  if (::epoll_ctl(changes.fd(), EPOLL_CTL_ADD, events.get(), &interest) < 0) co_return os_error(errno, "epoll_ctl");
  while (true) {
    ::lseek(events.get(), 0, SEEK_SET);
    CO_TRY_LET(state, read_all(events.get(), 4096));
    if (contains(state, "populated 0")) co_return {};
    while (::epoll_wait(changes.fd(), &interest, 1, 0) == 0) co_await changes.readable();
  }
}

}  // namespace

Result<Cgroup> Cgroup::create(std::string path, const Limits& limits) {
  if (::mkdir(path.c_str(), 0755) < 0) return os_error(errno, "create the cgroup '{}'", path).with_code(Code::internal);
  auto directory = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  if (Result<> ready = directory ? apply(limits, directory->get()) : directory.error(); !ready) {
    ::rmdir(path.c_str());
    return std::move(ready.error());
  }
  return Cgroup(std::move(path), std::move(*directory));
}

bool Cgroup::is_populated() const { return read_number(directory(), "cgroup.events", "populated") == 1; }

bool Cgroup::signal_all(int signal) const {
  if (signal == SIGKILL && write_control("cgroup.kill", "1", directory())) return true;
  // No cgroup.kill before Linux 5.14. Block forks while the processes are killed one by one.
  if (signal == SIGKILL) std::ignore = write_control("pids.max", "0", directory());
  return signal_below(path_, signal);
}

void Cgroup::account(Ending& ending) const {
  using std::chrono::microseconds;
  Usage& usage = ending.usage;
  if (const auto spent = read_number(directory(), "cpu.stat", "user_usec")) usage.user = microseconds(*spent);
  if (const auto spent = read_number(directory(), "cpu.stat", "system_usec")) usage.system = microseconds(*spent);
  usage.peak_memory_bytes = read_number(directory(), "memory.peak").value_or(usage.peak_memory_bytes);
  ending.oom_killed = read_number(directory(), "memory.events", "oom_kill") > 0;
}

Task<> Cgroup::remove_when_empty(std::shared_ptr<Cgroup> cgroup) {
  // rmdir may still fail for a moment after the kernel reports the cgroup as unpopulated.
  for (int attempt = 0; attempt < 10; ++attempt) {
    auto job = [path = cgroup->path_] { return remove_cgroup(path); };
    const bool removed = co_await blocking(job);
    if (removed) co_return;
    std::ignore = co_await until_unpopulated(cgroup->directory());
    co_await sleep_for(attempt * 100ms);
  }
}

bool remove_cgroup(const std::string& path) {
  if (::rmdir(path.c_str()) == 0 || errno == ENOENT) return true;
  if (read_number(AT_FDCWD, path + "/cgroup.events", "populated") != 0) return false;
  for (const std::string& child : children_of(path)) remove_cgroup(child);
  return ::rmdir(path.c_str()) == 0;
}

}  // namespace envd::process
