// What to run, and how it ended.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/accounts.hpp"
#include "base/fd.hpp"
#include "base/fields.hpp"
#include "base/time.hpp"
#include "pty/terminal.hpp"

namespace envd::process {

using Environment = std::map<std::string, std::string>;

// A command as its caller gave it, which is also how it is listed.
struct Invocation {
  std::string program;  // without a slash, it is searched for in the command's own PATH
  std::vector<std::string> args;
  Environment env;
  std::optional<std::string> cwd;

  std::size_t footprint() const;
  void describe(Fields& f) {
    f.bytes(1, "program", program).bytes(2, "args", args).add(3, "env", env).bytes(4, "cwd", cwd);
  }
};

// 0 is no limit.
struct Limits {
  std::int64_t memory_bytes = 0;
  std::uint32_t cpu_millis = 0;  // 1000 is one core
  std::uint32_t pids = 0;

  bool any() const { return memory_bytes != 0 || cpu_millis != 0 || pids != 0; }
};

// A command with this tag is never frozen.
inline constexpr std::string_view system_tag = "_system";

struct CommandSpec {
  Invocation invocation;
  Environment base_env;         // defaults, which invocation.env overrides
  std::string directory = "/";  // the resolved working directory
  User user;

  std::optional<pty::Size> terminal;
  bool has_stdin = false;     // a pipe, or else /dev/null
  std::vector<Fd> extra_fds;  // the command's descriptors from 3 up; at most 5

  Limits limits;
  std::string seccomp_profile;
  TimePoint deadline = TimePoint::max();

  std::optional<std::string> tag;
  std::string request_id;
};

// These reject values that cannot be passed to exec.
Result<> check_environment(const Environment& env);
Result<> check_spec(const CommandSpec& spec);

struct Usage {
  Duration wall{};
  Duration user{};
  Duration system{};
  std::int64_t peak_memory_bytes = 0;
  void describe(Fields& f) {
    f.add(1, "wall", wall).add(2, "user", user).add(3, "system", system).add(4, "peak_memory_bytes", peak_memory_bytes);
  }
};

struct Ending {
  // "exit status 3" or "signal: killed", as Go words them; some clients parse it.
  std::string status() const;
  bool succeeded() const { return exit_code == 0; }

  int exit_code = -1;  // -1 after a signal
  int signal = 0;
  bool dumped_core = false;
  bool timed_out = false;
  bool oom_killed = false;  // any of its processes was OOM-killed
  Usage usage;
  void describe(Fields& f) {
    f.add(1, "exit_code", exit_code).add(2, "signal", signal).add(3, "dumped_core", dumped_core);
    f.add(4, "timed_out", timed_out).add(5, "oom_killed", oom_killed).add(6, "usage", usage);
  }
};

enum class Scope { process, group, tree };

}  // namespace envd::process
