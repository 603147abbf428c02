#include "launcher/local.hpp"

#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <set>

#include "base/accounts.hpp"
#include "base/text.hpp"
#include "launcher/console.hpp"
#include "launcher/daemon.hpp"
#include "launcher/files.hpp"
#include "launcher/process.hpp"
#include "launcher/state.hpp"
#include "launcher/unix_socket.hpp"

namespace envd::launcher {
namespace {

// The defaults of E2B's SDK and of its code interpreter.
constexpr const char* template_name = "base";
constexpr const char* template_alias = "code-interpreter-v1";

Daemon agent_in(const std::string& directory) { return {directory, "agent"}; }

Result<MachineSize> size_of_this_machine(const std::string& directory) {
  struct statvfs disk{};
  if (::statvfs(directory.c_str(), &disk) < 0) return os_error(errno, "measure '{}'", directory);
  return MachineSize{::sysconf(_SC_NPROCESSORS_ONLN), (::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)) >> 20,
                     static_cast<std::int64_t>((disk.f_blocks * disk.f_frsize) >> 20)};
}

// The agent must not inherit the bridge's ENVD_ variables, which include its API key.
void unset_bridge_settings() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry; ++entry) {
    if (const std::string_view name = cut(*entry, '=').first; name.starts_with("ENVD_")) names.emplace_back(name);
  }
  for (const std::string& name : names) ::unsetenv(name.c_str());
}

// Sends SIGSTOP to a process and its descendants, until none is left that could fork. Returns them, parents first.
Result<std::vector<pid_t>> stop_tree(pid_t root) {
  std::set<pid_t> stopped;
  while (true) {
    TRY_LET(tree, process_tree(root));
    const std::size_t known = stopped.size();
    stopped.insert(tree.begin(), tree.end());
    if (stopped.size() == known) return tree;
    for (const pid_t pid : tree) ::kill(pid, SIGSTOP);  // May fail: it may have exited, or be setuid.
  }
}

Result<> kill_agent(const std::string& directory) {
  const auto agent = agent_in(directory).pid();
  if (!agent) return {};
  TRY_LET(tree, stop_tree(*agent));
  std::ranges::reverse(tree);
  for (const pid_t pid : tree) {
    if (auto killed = kill_and_wait(pid); !killed && killed.error().os_error != EPERM) return killed;
  }
  return {};
}

Result<Launched> create(const Request& request) {
  if (!request.snapshot_id.empty()) return fail(Code::unimplemented, "the local launcher has no snapshots");
  TRY(request.checked_template_id({template_name, template_alias}));
  const auto program = find_program(setting("ENVD_LAUNCHER_AGENT", "envd"));
  if (!program) return fail(Code::internal, "envd was not found; name it in ENVD_LAUNCHER_AGENT");
  const std::string& token_hash = request.token_sha512;
  warn("the local launcher isolates nothing: commands run on this machine");

  Launched launched{.network_isolated = false};
  const auto start = [&](const std::string& directory) -> Result<> {
    TRY_LET(socket, socket_path(directory, "agent.sock"));
    const std::string address = "unix://" + socket;
    const std::string home = path_in(directory, "work");
    TRY(make_directory(home));
    DaemonSpec spec{.command = {*program, "serve", "--listen", address, "--home", home}, .adopts_orphans = true};
    if (!token_hash.empty()) spec.command.insert(spec.command.end(), {"--token-sha512", token_hash});
    unset_bridge_settings();
    const Daemon agent = agent_in(directory);
    TRY(agent.start(spec));

    TRY_LET(size, size_of_this_machine(directory));
    launched.address = address;
    launched.settings = {.default_user = Accounts::current()->user_name(::geteuid()), .default_workdir = home};
    launched.size = size;
    TRY(connect_when_listening(agent, socket));  // So the bridge's first dial succeeds.
    return {};
  };
  TRY(create_sandbox(request, start, kill_agent));
  return launched;
}

Result<> kill(const Request& request) { return destroy_sandbox(request, kill_agent); }

Result<> pause(const Request& request) {
  TRY_LET(sandbox, lock_sandbox(request));
  const Daemon agent = agent_in(sandbox.directory);
  // Stop the agent first: if a child is stopped before its exec, the agent blocks in vfork and cannot stop.
  TRY(agent.stop());
  TRY_LET(pid, agent.live_pid());
  TRY(stop_tree(pid));
  return {};
}

Result<> resume(const Request& request) {
  TRY_LET(sandbox, lock_sandbox(request));
  const auto agent = agent_in(sandbox.directory).live_pid();
  if (!agent) return agent.error().with_code(Code::not_found);
  TRY_LET(tree, process_tree(*agent));
  // Children first, so that no shell wakes to find its foreground job stopped.
  std::ranges::reverse(tree);
  for (const pid_t pid : tree) ::kill(pid, SIGCONT);
  return {};
}

GuestStatus inspect(const std::string& directory) {
  const Daemon agent = agent_in(directory);
  if (agent.is_stopped()) return {GuestStatus::State::paused};
  if (agent.pid()) return {GuestStatus::State::running};
  return {GuestStatus::State::exited, "agent has exited", read_tail(agent.log_path(), console_tail_size)};
}

Result<GuestStatus> status(const Request& request) { return report_status(request, inspect); }

Result<ListedTemplates> templates(const Request&) {
  TRY_LET(directory, sandboxes_directory());
  TRY(make_private_directory(directory));
  TRY_LET(size, size_of_this_machine(directory));
  return ListedTemplates{{{template_name, {template_alias}, size}}};
}

constexpr std::array<Verb, 6> verbs = {{
    {"create", answering<create>},
    {"kill", answering<kill>},
    {"pause", answering<pause>},
    {"resume", answering<resume>},
    {"status", answering<status>},
    {"templates", answering<templates>},
}};

}  // namespace

const Launcher local_launcher = {"local", verbs};

}  // namespace envd::launcher
