#include "process/family.hpp"

#include <csignal>
#include <set>
#include <vector>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd::process {
namespace {

struct ProcessRow {
  pid_t pid;
  pid_t parent;
  pid_t session;
};

// Finding parents reads a file per process, on the loop thread, while a session costs only a getsid.
std::vector<ProcessRow> read_process_table(bool with_parents) {
  std::vector<ProcessRow> table;
  // A /proc of another pid namespace would list the pids of unrelated processes.
  const auto own = read_file("/proc/self/stat");
  const auto names = list_names("/proc");
  if (!own || !names || parse_integer<pid_t>(cut(*own, ' ').first) != ::getpid()) return table;
  for (const std::string& name : *names) {
    const auto pid = parse_integer<pid_t>(name);
    if (!pid) continue;
    if (!with_parents) {
      table.push_back({*pid, 0, ::getsid(*pid)});
      continue;
    }
    const auto stat = read_file(fmt::format("/proc/{}/stat", name));
    if (!stat) continue;
    // "pid (any name at all) state parent group session ..."
    const auto fields = words(std::string_view(*stat).substr(stat->rfind(')') + 1));
    if (fields.size() < 4) continue;
    table.push_back({*pid, parse_integer<pid_t>(fields[1]).value_or(0), parse_integer<pid_t>(fields[3]).value_or(0)});
  }
  return table;
}

// Adds to `members`, and returns whether any process was new.
bool find_members(pid_t session, bool with_descendants, std::set<pid_t>& members) {
  const std::vector<ProcessRow> table = read_process_table(with_descendants);
  const std::size_t known = members.size();
  for (std::size_t before = -1; std::exchange(before, members.size()) != members.size();) {
    for (const ProcessRow& one : table) {
      if (one.session == session || (with_descendants && members.contains(one.parent))) members.insert(one.pid);
    }
  }
  return members.size() > known;
}

void signal_members(pid_t session, bool with_descendants, int signal) {
  constexpr int max_rounds = 16;
  std::set<pid_t> members;
  // Before SIGKILL, SIGSTOP all members until a scan finds no new one, so that no fork escapes.
  for (int round = 0; find_members(session, with_descendants, members) && signal == SIGKILL && round < max_rounds;
       ++round) {
    for (const pid_t pid : members) ::kill(pid, SIGSTOP);
  }
  for (const pid_t pid : members) ::kill(pid, signal);
  if (members.empty()) ::kill(-session, signal);  // there is no /proc to read
}

}  // namespace

bool session_has_members(pid_t session) {
  std::set<pid_t> members;
  return find_members(session, false, members);
}

void signal_session(pid_t session, int signal) { signal_members(session, false, signal); }
void signal_session_and_descendants(pid_t session, int signal) { signal_members(session, true, signal); }

}  // namespace envd::process
