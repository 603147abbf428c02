#include <algorithm>

#include "agent/serve.hpp"
#include "agent/upgrade/upgrade.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"
#include "cli/stdio.hpp"
#include "cli/table.hpp"

namespace envd::cli {
namespace {

using Kind = CommandInfo::Kind;

const CommandInfo* find_command(std::string_view name) {
  for (const CommandInfo* info : commands()) {
    if (info->name == name) return info;
  }
  return nullptr;
}

std::string usage(const CommandInfo& info) {
  return std::string(trim(fmt::format("envd {} [FLAGS] {}", info.name, info.operands)));
}

void print_overview() {
  std::string text = "The agent of a microVM sandbox, and its client.\n\nUsage: envd COMMAND [FLAGS] [ARGUMENTS]\n\n";
  text += fmt::format("Commands:\n  {:12}{}\n", "serve", serve_summary);
  for (const CommandInfo* info : commands()) text += fmt::format("  {:12}{}\n", info->name, info->summary);
  text += R"(
Inside the guest, root needs no set-up. From the host, give each command --address and a token, and --sandbox to go
through a bridge; or set ENVD_ADDRESS, ENVD_ACCESS_TOKEN and ENVD_SANDBOX. 'envd COMMAND --help' says more.

Examples:
  envd exec -- uname -a
  envd shell --address tcp://127.0.0.1:8080 --sandbox demo --token-file token
)";
  print(text);
}

void print_help(const CommandInfo& info, const Flags& flags) {
  std::string text = fmt::format("{}.\n\nUsage: {}\n\n", info.summary, usage(info));
  if (!info.details.empty()) text += fmt::format("{}\n", info.details);
  if (!flags.all().empty()) text += flags.help() + "\n";
  text += "Examples:\n";
  for (const std::string_view example : lines(info.examples)) text += fmt::format("  {}\n", example);
  print(text);
}

Result<> check_count(const CommandInfo& info, const std::vector<std::string>& operands) {
  if (operands.size() < info.least) return fail(Code::invalid_argument, "it needs {}", info.operands);
  if (operands.size() > info.most) return fail(Code::invalid_argument, "unexpected argument '{}'", operands[info.most]);
  return {};
}

Result<> prepare(const CommandInfo& info, Command& command, Flags& flags, Arguments arguments, Invocation& invocation) {
  auto operands = flags.parse(arguments, info.flag_order);
  if (flags.wants_help()) return {};
  TRY(operands);
  invocation.operands = std::move(*operands);
  TRY(check_count(info, invocation.operands));
  TRY(command.check(invocation.operands));
  return info.kind == Kind::local ? Result<>() : invocation.remote.configure();
}

int run_command(const CommandInfo& info, Arguments arguments) {
  const bool exits_as_command = info.kind == Kind::runs_command;
  Invocation invocation{.name = info.name};
  const auto command = info.make();
  Flags flags;
  add_all_flags(info, *command, invocation.remote, flags);
  if (const auto prepared = prepare(info, *command, flags, arguments, invocation); !prepared) {
    invocation.advice = fmt::format("Usage: {}. See 'envd {} --help'.", usage(info), info.name);
    invocation.report(prepared.error());
    return exits_as_command ? exit_own_failure : exit_usage;
  }
  if (flags.wants_help()) {
    print_help(info, flags);
    return 0;
  }
  try {
    const Result<int> code = run_loop(command->run(invocation));
    if (code) return *code;
    invocation.report(code.error());
  } catch (const std::exception& exception) {
    invocation.report(Error(Code::internal, exception.what()));
  }
  return exits_as_command ? exit_own_failure : 1;
}

int refuse(std::string_view problem, std::string_view advice) {
  note(fmt::format("envd: {}", problem));
  note(advice);
  return exit_usage;
}

bool is_connection_flag(std::string_view word) {
  const std::string_view name = cut(word, '=').first;
  return name == "--address" || name == "--sandbox";
}

}  // namespace

void add_all_flags(const CommandInfo& info, Command& command, Remote& remote, Flags& flags) {
  command.add_flags(flags);
  if (info.kind != Kind::local) remote.add_flags(flags);
}

int run(Arguments arguments) {
  if (arguments.empty()) return agent::serve(arguments);
  const std::string& first = arguments.front();
  const Arguments rest = arguments.subspan(1);
  if (first == "serve") return agent::serve(rest);
  if (first == agent::check_command) return agent::check_handover();
  if (const CommandInfo* info = find_command(first)) return run_command(*info, rest);
  if (first == "help" && !rest.empty()) return run(std::vector<std::string>{rest.front(), "--help"});
  if (first == "help" || first == "--help" || first == "-help" || first == "-h") {
    print_overview();
    return 0;
  }
  if (is_connection_flag(first)) {
    return refuse("the command comes before its flags", "For example: envd ls --address tcp://127.0.0.1:49983");
  }
  if (first.starts_with('-')) return agent::serve(arguments);
  // The kernel passes every word of its command line that it does not recognise to init, ahead of our own arguments.
  const auto serve = std::find(arguments.begin(), arguments.end(), "serve");
  if (::getpid() == 1 && serve != arguments.end()) return agent::serve(Arguments(serve + 1, arguments.end()));
  return refuse(fmt::format("unknown command '{}'", first),
                fmt::format("'envd --help' lists them. To run a program in the guest: envd exec -- {}", first));
}

}  // namespace envd::cli
