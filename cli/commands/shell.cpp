#include "base/accounts.hpp"
#include "base/text.hpp"
#include "cli/capabilities.hpp"
#include "cli/listing.hpp"
#include "cli/running.hpp"
#include "cli/session/session.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

// The shell in the user's line of /etc/passwd. Where that cannot be read, or allows no login, sh will do.
Task<Result<std::string>> find_login_shell(Remote& remote) {
  CO_TRY_LET(capabilities, co_await fetch_capabilities(remote));
  const auto passwd = co_await remote.get("/files", http::Query().add("path", "/etc/passwd"));
  const std::string& name = remote.user().empty() ? capabilities.default_user : remote.user();
  const auto user = Accounts(passwd ? *passwd : "", "").find(name);
  const std::string shell = user ? user->shell : "";
  co_return shell.empty() || shell.ends_with("/nologin") || shell.ends_with("/false") ? "/bin/sh" : shell;
}

class Shell final : public Command {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"name", "NAME", "return to the shell of this name, or start one that outlives us"}, name_);
    flags.add({"workdir,w", "DIR", "start in this directory"}, workdir_);
    session_.add_reconnect_flag(flags);
    session_.add_detach_flag(flags);
  }

  Result<> check(const std::vector<std::string>& operands) override {
    TRY(check_command_name(name_));
    if (!name_.empty() && !is_terminal(STDIN_FILENO)) {
      return fail(Code::invalid_argument, "--name needs a terminal; from a script, use 'envd exec -d --name'");
    }
    TRY(require_utf8({workdir_}));
    return require_utf8(operands);
  }

  Task<Result<int>> run(Invocation& invocation) override {
    using OnSignal = SessionOptions::OnSignal;
    const bool has_terminal = is_terminal(STDIN_FILENO) && (invocation.operands.empty() || is_terminal(STDOUT_FILENO));
    if (has_terminal) session_.on_signal = OnSignal::hang_up;
    if (!name_.empty()) {
      session_.on_signal = OnSignal::leave;
      session_.reattach_command = "envd shell --name " + shell_quote(name_);
      CO_TRY_LET(running, co_await find_running(invocation.remote, name_));
      if (running) co_return co_await reattach(invocation, *running);
    }

    CO_TRY_LET(shell, co_await find_login_shell(invocation.remote));
    msg::StartRequest request{.process = msg::ProcessConfig{.cmd = shell, .args = {"-l"}, .envs = {{"SHELL", shell}}}};
    if (!invocation.operands.empty()) request.process->args = {"-l", "-c", join(invocation.operands, " ")};
    if (!workdir_.empty()) request.process->cwd = workdir_;
    if (!name_.empty()) request.tag = name_;
    if (has_terminal) request_terminal(request);
    co_return co_await run_session(invocation, request, session_);
  }

 private:
  Task<Result<int>> reattach(Invocation& invocation, const msg::ProcessInfo& running) {
    const std::string& user = invocation.remote.user();
    if (!running.terminal || (!user.empty() && user != running.user)) {
      invocation.advice = fmt::format("Choose another --name, or join that one with: envd attach {}", running.pid);
      const std::string what = running.terminal ? "a terminal of " + running.user : "a command with no terminal";
      co_return fail(Code::already_exists, "'{}' is the name of {}", name_, what);
    }
    const msg::ProcessSelector selector{.pid = running.pid};
    co_return co_await run_session(invocation, selector, session_);
  }

  SessionOptions session_;
  std::string name_;
  std::string workdir_;
};

}  // namespace

extern constexpr CommandInfo shell_command{
    .name = "shell",
    .operands = "[COMMAND LINE]",
    .most = CommandInfo::any,
    .kind = CommandInfo::Kind::runs_command,
    .flag_order = Flags::Operands::end_flags,
    .summary = "Open the user's login shell in the guest",
    .details =
        "Ctrl-] detaches and leaves it running. A shell with a --name also survives a closed window, and the\n"
        "same command returns to it, with its scrollback. Arguments are joined and run by the shell, as by ssh.\n",
    .examples =
        "envd shell\n"
        "envd shell --name work -u user\n"
        "envd shell 'ls /var/log | wc -l'\n",
    .make = make_command<Shell>,
};

}  // namespace envd::cli
