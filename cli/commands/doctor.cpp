// `doctor` is read-only: it opens no socket but the one to the agent, and changes nothing.
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/statfs.h>

#include <algorithm>

#include "base/accounts.hpp"
#include "base/text.hpp"
#include "cli/capabilities.hpp"
#include "cli/entries.hpp"
#include "cli/listing.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

constexpr Duration answer_limit = 15s;

struct Finding {
  std::string_view check;
  std::string_view status;  // "ok", "warn" for what only some uses need, or "FAIL"
  std::string detail;
  std::string advice;
};

Finding works(std::string_view check, std::string detail) { return {check, "ok", std::move(detail), ""}; }

Finding lacks(std::string_view check, std::string detail, std::string_view advice) {
  return {check, "warn", std::move(detail), std::string(advice)};
}

bool exists(const char* path) { return ::access(path, F_OK) == 0; }

bool is_mounted(const char* path, long type) {
  struct statfs status{};
  return ::statfs(path, &status) == 0 && status.f_type == type;
}

// What an agent started here with --guest could use.
Finding judge_egress(const Capabilities& agent) {
  if (agent.features.egress) return works("egress", "outbound TCP and DNS go through the host");
  if (!agent.guest) return lacks("egress", "not in use", "In a microVM, start the agent with --guest.");
  if (!agent.features.sk_lookup) {
    return lacks("egress", "this kernel or agent cannot capture traffic",
                 "Use a current agent, on Linux 5.9 or later with CONFIG_BPF_SYSCALL and CONFIG_IP_MULTIPLE_TABLES.");
  }
  return works("egress", "available, and off: it takes envd-bridge --egress, and a guest with no default route");
}

Capabilities probe_this_machine() {
  const auto listed = read_file("/sys/fs/cgroup/cgroup.controllers");
  const auto has_controller = [&listed](std::string_view name) {
    const auto names = words(listed ? std::string_view(*listed) : "");
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  return {.guest = true,
          .uid = ::geteuid(),
          .features = {.vsock = exists("/dev/vsock"),
                       .cgroups = is_mounted("/sys/fs/cgroup", CGROUP2_SUPER_MAGIC),
                       .memory_limit = has_controller("memory"),
                       .cpu_limit = has_controller("cpu"),
                       .pids_limit = has_controller("pids"),
                       .seccomp = ::prctl(PR_GET_SECCOMP) >= 0,
                       .devpts = is_mounted("/dev/pts", DEVPTS_SUPER_MAGIC) && exists("/dev/ptmx"),
                       .inotify = exists("/proc/sys/fs/inotify")}};
}

Finding judge_vsock(const Capabilities& agent) {
  if (agent.features.vsock) return works("vsock", "available");
  if (!agent.guest) return lacks("vsock", "not in use", "In a microVM, start the agent with --guest.");
  return lacks("vsock", "not available", "Give the VM a vsock device, and load vmw_vsock_virtio_transport.");
}

Finding judge_cgroups(const Capabilities& agent) {
  const Features& has = agent.features;
  if (!has.cgroups) {
    return lacks("cgroups", "none, so --memory, --cpus and --pids are refused",
                 agent.guest ? "Mount cgroup2 on /sys/fs/cgroup, and start the agent without --no-cgroups."
                             : "Start the agent with --guest, or with --cgroup-root and a cgroup of its own.");
  }
  std::vector<std::string> missing;
  if (!has.memory_limit) missing.emplace_back("memory");
  if (!has.cpu_limit) missing.emplace_back("cpu");
  if (!has.pids_limit) missing.emplace_back("pids");
  if (missing.empty()) return works("cgroups", "memory, cpu and pids limits");
  return lacks("cgroups", "no limits on " + join(missing, ", "),
               "Enable those controllers in the kernel, and in the parent's cgroup.subtree_control.");
}

Finding judge_token(const Capabilities& agent) {
  if (agent.token == "set") return works("token", "set");
  const std::string_view advice = "Start the agent with --token-file, or send /init with an accessToken.";
  if (agent.token == "anonymous") return lacks("token", "none: whoever can connect can run commands", advice);
  return lacks("token", "none yet: only the agent's own user, on its Unix socket, is served", advice);
}

class Doctor final : public Command {
 public:
  void add_flags(Flags& flags) override { flags.add({"json", "", "print a JSON array"}, wants_json_); }

  Task<Result<int>> run(Invocation& invocation) override {
    auto examined = co_await within(answer_limit, examine_agent(invocation.remote));
    if (!examined) examined.emplace(fail(Code::deadline_exceeded, "no answer in {}", format_age(answer_limit)));
    if (!*examined) explain_failure(invocation, examined->error());
    print(wants_json_ ? as_json() : as_table());
    co_return std::any_of(found_.begin(), found_.end(), [](const Finding& f) { return f.status == "FAIL"; }) ? 1 : 0;
  }

 private:
  Task<Result<>> examine_agent(Remote& remote) {
    CO_TRY_LET(agent, co_await fetch_capabilities(remote));
    found_.push_back(
        works("agent", fmt::format("envd {}, listening on {}", agent.version, join(agent.listeners, " "))));
    found_.push_back(judge_token(agent));
    judge_features(agent);
    found_.push_back(judge_egress(agent));

    const std::string user = remote.user().empty() ? agent.default_user : remote.user();
    const auto home = co_await stat_remote(remote, "~");
    if (!home && home.error().status == 0) co_return home.error();
    if (!home && home.error().code == Code::unauthenticated) {
      found_.push_back({"users", "FAIL", fmt::format("there is no user '{}'", user),
                        "Add it to the guest's /etc/passwd, or choose another defaultUser."});
      co_return {};
    }
    if (!home && home.error().code == Code::not_found) {
      found_.push_back(lacks("users", fmt::format("'{}' has no home directory", user), "Make it: envd mkdir '~'"));
    } else {
      found_.push_back(judge_users(agent.uid, fmt::format("commands run as '{}'", user)));
    }
    const auto bash = co_await find_remote(remote, "/bin/bash");
    if (bash) found_.push_back(judge_bash(bash->has_value()));  // --fs-root may hide it
    co_return {};
  }

  void explain_failure(const Invocation& invocation, const Error& error) {
    const Remote& remote = invocation.remote;
    if (error.code == Code::unauthenticated) {
      found_.push_back(works("agent", "answers at " + remote.address().to_string()));
      const std::string_view check = contains(error.message, "username") ? "users" : "token";
      found_.push_back({check, "FAIL", error.message, invocation.advice_for(error)});
      return;
    }
    const bool is_silent = error.status == 0 && error.code != Code::unavailable;
    found_.push_back({"agent", "FAIL", error.message,
                      is_silent ? "Check that this is the address of an agent, and that its guest is not paused."
                                : invocation.advice_for(error)});
    if (!remote.has_default_address() || error.code != Code::unavailable) return;

    // The agent was expected on this machine, so probe the machine directly.
    found_.back().detail += "; the rest is about this machine";
    judge_features(probe_this_machine());
    found_.push_back(Accounts::current()->find(::geteuid())
                         ? judge_users(::geteuid(), "/etc/passwd is readable")
                         : lacks("users", "this user is not in /etc/passwd", "Add it there: no other source is read."));
    found_.push_back(judge_bash(exists("/bin/bash")));
  }

  void judge_features(const Capabilities& agent) {
    const Features& has = agent.features;
    found_.push_back(judge_vsock(agent));
    found_.push_back(judge_cgroups(agent));
    const std::string profiles = join(agent.seccomp_profiles, ", ");
    found_.push_back(
        has.seccomp ? works("seccomp", profiles.empty() ? "available" : "profiles " + profiles)
                    : lacks("seccomp", "none, so --seccomp is refused", "Use a kernel with CONFIG_SECCOMP_FILTER."));
    found_.push_back(has.devpts ? works("devpts", "terminals work")
                                : lacks("devpts", "no terminals", "Mount it: mount -t devpts devpts /dev/pts"));
    found_.push_back(has.inotify ? works("inotify", "watches work")
                                 : lacks("inotify", "no watches", "Use a kernel with CONFIG_INOTIFY_USER."));
  }

  static Finding judge_users(uid_t agent_uid, std::string detail) {
    if (agent_uid == 0) return works("users", std::move(detail));
    return lacks("users", detail + "; other users are refused", "Run the agent as root to allow them.");
  }

  static Finding judge_bash(bool is_there) {
    if (is_there) return works("bash", "/bin/bash is there");
    return lacks("bash", "no /bin/bash, with which the SDKs run every command", "Install bash in the image.");
  }

  std::string as_table() const {
    std::vector<Row> rows;
    for (const Finding& finding : found_) {
      rows.push_back({std::string(finding.status), std::string(finding.check), finding.detail});
      if (!finding.advice.empty()) rows.push_back({"", "", finding.advice});
    }
    return format_table(rows);
  }

  std::string as_json() const {
    std::string text;
    JsonWriter json(text, JsonWriter::Escape::non_ascii);
    json.begin_array();
    for (const Finding& finding : found_) {
      json.begin_object().member("check", finding.check).member("status", to_lower(finding.status));
      json.member("detail", finding.detail).member("advice", finding.advice).end_object();
    }
    json.end_array();
    return text + "\n";
  }

  std::vector<Finding> found_;
  bool wants_json_ = false;
};

}  // namespace

extern constexpr CommandInfo doctor_command{
    .name = "doctor",
    .summary = "Say what works in the guest, and what to do about the rest",
    .details =
        "With no agent running and no --address, it looks at this machine instead.\n"
        "Exits 1 if the agent cannot be used; warnings alone give 0.\n",
    .examples = "envd doctor\n",
    .make = make_command<Doctor>,
};

}  // namespace envd::cli
