#include <algorithm>

#include "base/json_writer.hpp"
#include "cli/command.hpp"
#include "cli/listing.hpp"
#include "cli/running.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

using Processes = std::vector<msg::ProcessInfo>;

std::string as_table(const Processes& processes) {
  std::vector<Row> rows{{"PID", "NAME", "USER", "TTY", "AGE", "COMMAND"}};
  for (const msg::ProcessInfo& process : processes) {
    std::string command = shell_quote(process.config->cmd);
    for (const std::string& argument : process.config->args) command += " " + shell_quote(argument);
    rows.push_back({std::to_string(process.pid), process.tag.value_or("-"), process.user,
                    process.terminal ? "yes" : "no", format_age(from_millis(process.wall_micros / 1000)), command});
  }
  return format_table(rows, "rlllr");
}

// Without the variables, which may be secrets.
std::string as_json(const Processes& processes) {
  std::string text;
  JsonWriter json(text, JsonWriter::Escape::non_ascii);
  json.begin_array();
  for (const msg::ProcessInfo& process : processes) {
    json.begin_object().member("pid", process.pid).member("name", process.tag.value_or(""));
    json.member("user", process.user).member("terminal", process.terminal);
    json.member("age_seconds", process.wall_micros / 1'000'000).member("cwd", process.config->cwd.value_or(""));
    json.key("command").begin_array().value(process.config->cmd);
    for (const std::string& argument : process.config->args) json.value(argument);
    json.end_array().end_object();
  }
  json.end_array();
  return text + "\n";
}

class Ps final : public Command {
 public:
  void add_flags(Flags& flags) override { flags.add({"json", "", "print a JSON array"}, wants_json_); }

  Task<Result<int>> run(Invocation& invocation) override {
    CO_TRY_LET(processes, co_await list_running(invocation.remote));
    std::erase_if(processes, [](const auto& process) { return !process.config; });
    std::sort(processes.begin(), processes.end(), [](auto& a, auto& b) { return a.pid < b.pid; });
    print(wants_json_ ? as_json(processes) : as_table(processes));
    co_return 0;
  }

 private:
  bool wants_json_ = false;
};

}  // namespace

extern constexpr CommandInfo ps_command{
    .name = "ps",
    .summary = "List the running commands",
    .details = "These are the commands that were started through the agent. For all: envd exec -- ps ax\n",
    .examples =
        "envd ps\n"
        "envd ps --json | jq '.[].pid'\n",
    .make = make_command<Ps>,
};

}  // namespace envd::cli
