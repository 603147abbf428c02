#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/runtime.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/egress/worker/worker.hpp"
#include "bridge/mounts/worker/worker.hpp"

namespace envd::bridge {
namespace {

constexpr std::string_view usage = R"(envd-bridge connects clients to the sandboxes of one host.

Usage: envd-bridge COMMAND [flags]

Commands:
  setup            make this host ready for Sandbox.create(), and start the service
  doctor           name what this host lacks
  serve            route sandbox traffic, and serve the sandbox API
  reload           replace the running bridge's process, and drop no connection
  ls               list a bridge's sandboxes
  add ID ADDRESS   register a running guest, and print its tokens
  rm ID...         forget sandboxes, and kill those that the launcher made
  upgrade ID FILE  replace running sandboxes' agents; --all in place of ids
  refusals ID      show what a sandbox was last kept from reaching, and by which rule
  egress-run       run a program, such as an image pull, under the rules of --egress
  version          print the version

`envd-bridge COMMAND --help` lists a command's flags.
)";

Result<> run(Arguments arguments) {
  if (arguments.empty()) return fail(Code::invalid_argument, "no command was given; try --help");
  const std::string& command = arguments.front();
  if (command == "serve") return serve_command(arguments.subspan(1));
  if (command == "setup" || command == "doctor") return setup_command(arguments);
  if (command == "egress-run") return egress_run_command(arguments.subspan(1));
  if (command == "reload") return reload_command(arguments.subspan(1));
  if (command == "upgrade") return upgrade_command(arguments.subspan(1));
  if (command == "ls") return ls_command(arguments.subspan(1));
  if (command == "add") return add_command(arguments.subspan(1));
  if (command == "rm") return rm_command(arguments.subspan(1));
  if (command == "refusals") return refusals_command(arguments.subspan(1));
  if (command == egress::worker_command && arguments.size() == 3) return egress::run_worker(arguments[2]);
  if (command == mounts::worker_command) return mounts::run_worker(arguments.subspan(1));
  if (command == "version" || command == "--version") {
    print(fmt::format("{}\n", product_version()));
  } else if (command == "help" || command == "--help" || command == "-h") {
    print(usage);
  } else {
    return fail(Code::invalid_argument, "there is no command '{}'; try --help", command);
  }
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
