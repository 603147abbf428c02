#include <cmath>
#include <cstdlib>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "cli/running.hpp"
#include "cli/session/session.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

class Exec final : public Command {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"workdir,w", "DIR", "run in this directory"}, workdir_);
    flags.add(
        {"env,e", "NAME[=VALUE]", "set a variable, or pass ours on; repeatable"},
        [this](std::string_view text) { return add_variable(text); }, true);
    flags.add({"tty,t", "", "give the command a terminal"}, wants_terminal_);
    flags.add({"no-stdin,n", "", "do not read stdin"}, ignores_stdin_);
    flags.add({"detach,d", "", "print the pid and leave the command running"}, detaches_);
    flags.add({"interactive,i", "", "with -d, keep its stdin open for 'envd attach'"}, keeps_stdin_);
    flags.add({"name", "NAME", "a name to use in place of the pid"}, name_);
    flags.add({"timeout", "DURATION", "kill it after this long, as in 30s"}, timeout_);
    flags.add({"memory", "SIZE", "limit its memory, as in 64M"}, memory_);
    flags.add({"cpus", "COUNT", "limit its processor time, as in 0.5"},
              [this](std::string_view text) { return set_cpus(text); });
    flags.add({"pids", "COUNT", "limit its processes and threads"},
              [this](std::string_view text) { return set_pids(text); });
    flags.add({"seccomp", "PROFILE", "filter its system calls: no-network, restricted"}, request_.seccomp_profile);
    session_.add_reconnect_flag(flags);
    session_.add_detach_flag(flags);
  }

  Result<> check(const std::vector<std::string>& operands) override {
    TRY(check_command_name(name_));
    TRY(require_utf8({workdir_}));
    return require_utf8(operands);
  }

  Task<Result<int>> run(Invocation& invocation) override {
    if (!name_.empty()) {
      CO_TRY_LET(running, co_await find_running(invocation.remote, name_));
      if (running) {
        invocation.advice = fmt::format("Choose another --name, or end that one with: envd kill {}", running->pid);
        co_return fail(Code::already_exists, "'{}' is the name of a running command", name_);
      }
    }
    session_.sends_input = !ignores_stdin_ && (wants_terminal_ || !is_null_device(STDIN_FILENO));
    fill_request(invocation.operands);
    if (!detaches_) co_return co_await run_session(invocation, request_, session_);
    EventStream events(invocation.remote, request_, session_.reconnect);
    CO_TRY(co_await events.next());
    print(fmt::format("{}\n", events.pid()));
    co_return 0;
  }

 private:
  void fill_request(const std::vector<std::string>& words) {
    request_.process->cmd = words.front();
    request_.process->args.assign(words.begin() + 1, words.end());
    if (!workdir_.empty()) request_.process->cwd = workdir_;
    if (!name_.empty()) request_.tag = name_;
    if (wants_terminal_) request_terminal(request_);
    request_.has_stdin = detaches_ ? keeps_stdin_ : session_.sends_input;
    request_.timeout_ms = std::chrono::ceil<std::chrono::milliseconds>(timeout_).count();
    limits_.memory_bytes = static_cast<std::int64_t>(memory_);
    if (limits_.memory_bytes != 0 || limits_.cpu_millis != 0 || limits_.pids != 0) request_.limits = limits_;
  }

  Result<> add_variable(std::string_view text) {
    const std::string name(cut(text, '=').first);
    if (name.empty()) return fail(Code::invalid_argument, "write NAME=VALUE, or NAME to pass ours on");
    const char* ours = std::getenv(name.c_str());
    if (!contains(text, "=") && !ours) return {};
    const std::string_view value = contains(text, "=") ? cut(text, '=').second : ours;
    if (!is_utf8(name) || !is_utf8(value)) return fail(Code::invalid_argument, "{} is not UTF-8", name);
    request_.process->envs[name] = value;
    return {};
  }

  Result<> set_cpus(std::string_view text) {
    const std::string number(trim(text));
    char* end = nullptr;
    const double cpus = std::strtod(number.c_str(), &end);
    const bool is_in_range = cpus >= 0.001 && cpus <= 1e6;
    if (*end != '\0' || !is_in_range)
      return fail(Code::invalid_argument, "'{}' is not a number such as 0.5 or 2", text);
    limits_.cpu_millis = static_cast<std::uint32_t>(std::lround(cpus * 1000));
    return {};
  }

  Result<> set_pids(std::string_view text) {
    limits_.pids = parse_integer<std::uint32_t>(trim(text)).value_or(0);
    if (limits_.pids == 0) return fail(Code::invalid_argument, "'{}' is not a count of 1 or more", text);
    return {};
  }

  msg::StartRequest request_{.process = msg::ProcessConfig()};
  msg::Limits limits_;
  SessionOptions session_;
  std::string workdir_;
  std::string name_;
  Duration timeout_{};
  std::size_t memory_ = 0;
  bool wants_terminal_ = false;
  bool ignores_stdin_ = false;
  bool detaches_ = false;
  bool keeps_stdin_ = false;
};

}  // namespace

extern constexpr CommandInfo exec_command{
    .name = "exec",
    .operands = "[--] PROGRAM [ARGUMENT...]",
    .least = 1,
    .most = CommandInfo::any,
    .kind = CommandInfo::Kind::runs_command,
    .flag_order = Flags::Operands::end_flags,
    .summary = "Run a program in the guest",
    .details =
        "Stdin, stdout, stderr and signals pass through unchanged, and no shell reads the arguments.\n"
        "Exits as the program does: 128+N after signal N, 124 after --timeout, 125 if envd itself failed.\n",
    .examples =
        "envd exec -- uname -a\n"
        "tar c src | envd exec -u user -w /tmp -- tar x\n"
        "envd exec --timeout 30s --memory 64M --seccomp no-network -- python3 job.py\n"
        "envd exec -d --name web -- python3 -m http.server 8000\n",
    .make = make_command<Exec>,
};

}  // namespace envd::cli
