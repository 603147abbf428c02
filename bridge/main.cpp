#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/runtime.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/egress/worker/worker.hpp"
#include "bridge/mounts/worker/worker.hpp"

namespace envd::bridge {
namespace {

Result<> version_command(Arguments) {
  print(fmt::format("{}\n", product_version()));
  return {};
}

struct Command {
  std::string_view usage;  // its name, and then its operands
  Result<> (*run)(Arguments);
  std::string_view summary;
};

constexpr auto commands = std::to_array<Command>({
    {"setup", setup_command, "make this host ready for Sandbox.create(), and start the service"},
    {"doctor", doctor_command, "name what this host lacks"},
    {"serve", serve_command, "route sandbox traffic, and serve the sandbox API"},
    {"reload", reload_command, "replace the running bridge's process, and drop no connection"},
    {"ls", ls_command, "list sandboxes"},
    {"create [TEMPLATE]", create_command, "start a sandbox, and print its id"},
    {"add ID ADDRESS", add_command, "register a running guest, and print its tokens"},
    {"inspect ID", inspect_command, "show a sandbox; --json also gives its tokens"},
    {"shell ID", shell_command, "open a terminal in a sandbox"},
    {"exec ID PROGRAM...", exec_command, "run a program in a sandbox"},
    {"pause ID...", pause_command, "pause sandboxes"},
    {"resume ID...", resume_command, "resume them"},
    {"snapshot ID [NAME]", snapshot_command, "save a sandbox for `create`, and print the snapshot's id"},
    {"rm ID...", rm_command, "forget sandboxes, and kill those that the launcher made"},
    {"logs ID", logs_command, "show what a sandbox ran, also after its end"},
    {"events [ID]", events_command, "show what has happened to sandboxes"},
    {"refusals ID", refusals_command, "show what a sandbox was last kept from reaching, and by which rule"},
    {"upgrade ID FILE", upgrade_command, "replace running sandboxes' agents; --all in place of ids"},
    {"nodes", nodes_command, "list the nodes of the cluster"},
    {"drain NODE", drain_command, "have a node take no new sandboxes"},
    {"routes", routes_command, "list the API's routes, and who may call each"},
    {"egress-run", egress_run_command, "run a program, such as an image pull, under the rules of --egress"},
    {"version", version_command, "print the version"},
});

void print_usage() {
  print(
      "envd-bridge connects clients to the sandboxes of one host, or of many.\n\nUsage: envd-bridge COMMAND "
      "[flags]\n\nCommands:\n");
  for (const Command& command : commands) print(fmt::format("  {:20}{}\n", command.usage, command.summary));
  print("\n`envd-bridge COMMAND --help` lists a command's flags.\n");
}

Result<> run(Arguments arguments) {
  if (arguments.empty()) return fail(Code::invalid_argument, "no command was given; try --help");
  const std::string& command = arguments.front();
  for (const Command& known : commands) {
    if (cut(known.usage, ' ').first == command) return known.run(arguments.subspan(1));
  }
  if (command == egress::worker_command && arguments.size() == 3) return egress::run_worker(arguments[2]);
  if (command == mounts::worker_command) return mounts::run_worker(arguments.subspan(1));
  if (command == "--version") return version_command({});
  if (command != "help" && command != "--help" && command != "-h")
    return fail(Code::invalid_argument, "there is no command '{}'; try --help", command);
  print_usage();
  return {};
}

}  // namespace
}  // namespace envd::bridge

int main(int argc, char** argv) {
  using namespace envd;
  prepare_process();
  const Result<> outcome = bridge::run(std::vector<std::string>(argv + 1, argv + argc));
  if (outcome) return 0;
  (void)write_all(STDERR_FILENO, fmt::format("envd-bridge: {}\n", printable(outcome.error().message)));
  return outcome.error().code == Code::invalid_argument ? 2 : 1;
}
