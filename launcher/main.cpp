// envd-launcher: boots and controls guests for envd-bridge. docs/launchers.md has the contract.
#include <sys/auxv.h>

#include <array>

#include "base/runtime.hpp"
#include "base/version.hpp"
#include "launcher/console.hpp"
#include "launcher/contract.hpp"
#include "launcher/files.hpp"
#include "launcher/firecracker/firecracker.hpp"
#include "launcher/local.hpp"
#include "launcher/qemu/qemu.hpp"

namespace envd::launcher {
namespace {

constexpr std::array launchers = {&firecracker_launcher, &qemu_launcher, &local_launcher};
constexpr int max_links = 40;

constexpr std::string_view usage = R"(usage: envd-launcher firecracker|qemu|local VERB < request.json

Boots and controls sandboxes for envd-bridge. A link to this program that has one of those names acts as that
launcher, and is what --launcher takes. `firecracker` and `qemu` run microVMs. `local` ISOLATES NOTHING.
)";

const Launcher* named(std::string_view name) {
  for (const Launcher* launcher : launchers) {
    if (launcher->name == name) return launcher;
  }
  return nullptr;
}

// Follows the chain of symlinks that we were run through, since an operator's link to our link may have any name.
const Launcher* named_by_link() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::optional<std::string> path = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  for (int links = 0; path && links < max_links; ++links, path = follow_link(*path)) {
    if (const Launcher* launcher = named(base_name(*path))) return launcher;
  }
  return nullptr;
}

int run(std::string_view program, Arguments arguments) {
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == record_console_command) return record_console(arguments.subspan(1));
  if (const Launcher* launcher = named(base_name(program))) return serve(*launcher, arguments);
  if (const Launcher* launcher = named_by_link()) return serve(*launcher, arguments);
  if (const Launcher* launcher = named(first)) return serve(*launcher, arguments.subspan(1));
  if (first == "--version") return write_all(STDOUT_FILENO, fmt::format("{}\n", product_version())) ? 0 : 1;
  if (first == "--help" || first == "-h") return write_all(STDOUT_FILENO, usage) ? 0 : 1;
  std::ignore = write_all(STDERR_FILENO, usage);
  return 2;
}

}  // namespace
}  // namespace envd::launcher

int main(int argc, char** argv) {
  envd::prepare_process();
  ::closefrom(STDERR_FILENO + 1);  // Daemons would hold the caller's descriptors for as long as a guest lives.
  const std::vector<std::string> words(argv, argv + argc);
  return words.empty() ? 2 : envd::launcher::run(words.front(), envd::Arguments(words).subspan(1));
}
