// The scripts are generated from the table of commands and their flags, so they cannot go out of date.
#include "agent/options.hpp"
#include "base/text.hpp"
#include "cli/listing.hpp"
#include "cli/stdio.hpp"
#include "cli/table.hpp"

namespace envd::cli {
namespace {

struct Completable {
  std::string_view name;
  std::string_view summary;
  std::vector<Flags::Flag> flags;  // use only their strings: the bound variables are gone

  // Other commands take paths in the guest, so completing local files would be wrong.
  bool takes_local_paths() const { return name == "push" || name == "pull"; }
  std::string_view words() const { return name == "completion" ? "bash zsh fish" : ""; }
};

std::vector<Completable> all_commands() {
  std::vector<Completable> found;
  const auto add = [&found](std::string_view name, std::string_view summary, const Flags& flags) {
    found.push_back({name, summary, flags.all()});
    std::erase_if(found.back().flags, [](const Flags::Flag& flag) { return flag.help.empty(); });
    found.back().flags.push_back({.name = "help", .letter = 0, .help = "show the help", .repeats = false});
  };
  Flags serve_flags;
  agent::Options options;
  options.add_to(serve_flags);
  add("serve", serve_summary, serve_flags);
  for (const CommandInfo* info : commands()) {
    Flags flags;
    Remote remote;
    const auto command = info->make();
    add_all_flags(*info, *command, remote, flags);
    add(info->name, info->summary, flags);
  }
  return found;
}

std::string bash_script(const std::vector<Completable>& commands) {
  std::string names;
  std::string cases;
  for (const Completable& command : commands) {
    names += fmt::format(" {}", command.name);
    std::string flags;
    for (const Flags::Flag& flag : command.flags) flags += fmt::format(" --{}", flag.name);
    cases += fmt::format("    {}) flags='{}' words='{}' paths={} ;;\n", command.name, trim(flags), command.words(),
                         command.takes_local_paths() ? "yes" : "");
  }
  return fmt::format(R"sh(_envd() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flags= words= paths=
  case ${{COMP_WORDS[1]}} in
{}  esac
  if ((COMP_CWORD == 1)); then
    words='{}'
  elif [[ $word == -* ]]; then
    words=$flags
  elif [[ $paths || ${{COMP_WORDS[COMP_CWORD - 1]}} == -* ]]; then
    compopt -o default
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -F _envd envd
)sh",
                     cases, trim(names));
}

std::string zsh_option(const Flags::Flag& flag, std::string_view spelling) {
  std::string help;
  for (const char c : flag.help) help.append(c == '[' || c == ']' || c == '\\' ? 1 : 0, '\\').append(1, c);
  return " \\\n      " + shell_quote(fmt::format("{}{}[{}]{}", flag.repeats ? "*" : "", spelling, help,
                                                 flag.value.empty() ? "" : ":value:_files"));
}

std::string zsh_script(const std::vector<Completable>& commands) {
  std::string names;
  std::string cases;
  for (const Completable& command : commands) {
    names += fmt::format("    {}\n", shell_quote(fmt::format("{}:{}", command.name, command.summary)));
    cases += fmt::format("    {}) _arguments -s -S", command.name);
    for (const Flags::Flag& flag : command.flags) {
      cases += zsh_option(flag, fmt::format("--{}", flag.name));
      if (flag.letter) cases += zsh_option(flag, fmt::format("-{}", flag.letter));
    }
    cases += fmt::format(" '*:argument:{}' ;;\n",
                         command.takes_local_paths() ? "_files" : fmt::format("({})", command.words()));
  }
  return fmt::format(R"sh(#compdef envd
_envd() {{
  local -a subcommands=(
{}  )
  if ((CURRENT == 2)); then
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _envd ]]; then _envd "$@"; else compdef _envd envd; fi
)sh",
                     names, cases);
}

std::string fish_script(const std::vector<Completable>& commands) {
  std::string script = "complete -c envd -f\n";
  for (const Completable& command : commands) {
    script += fmt::format("complete -c envd -n __fish_use_subcommand -a {} -d {}\n", command.name,
                          shell_quote(command.summary));
    const std::string within = fmt::format("complete -c envd -n '__fish_seen_subcommand_from {}'", command.name);
    if (command.takes_local_paths()) script += within + " -F\n";
    if (!command.words().empty()) script += fmt::format("{} -a '{}'\n", within, command.words());
    for (const Flags::Flag& flag : command.flags) {
      script +=
          fmt::format("{} -l {}{}{} -d {}\n", within, flag.name, flag.letter ? fmt::format(" -s {}", flag.letter) : "",
                      flag.value.empty() ? "" : " -rF", shell_quote(flag.help));
    }
  }
  return script;
}

class Completion final : public Command {
 public:
  Result<> check(const std::vector<std::string>& operands) override {
    const std::string shell = to_lower(operands[0]);
    if (shell == "bash") write_ = bash_script;
    if (shell == "zsh") write_ = zsh_script;
    if (shell == "fish") write_ = fish_script;
    return write_ ? Result<>() : fail(Code::invalid_argument, "there is no script for '{}'", operands[0]);
  }

  Task<Result<int>> run(Invocation&) override {
    print(write_(all_commands()));
    co_return 0;
  }

 private:
  std::string (*write_)(const std::vector<Completable>&) = nullptr;
};

}  // namespace

extern constexpr CommandInfo completion_command{
    .name = "completion",
    .operands = "bash|zsh|fish",
    .least = 1,
    .most = 1,
    .kind = CommandInfo::Kind::local,
    .summary = "Print a script that makes Tab complete commands and flags",
    .examples =
        "source <(envd completion bash)\n"
        "envd completion zsh > ~/.zfunc/_envd\n"
        "envd completion fish > ~/.config/fish/completions/envd.fish\n",
    .make = make_command<Completion>,
};

}  // namespace envd::cli
