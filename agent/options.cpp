#include "agent/options.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/budget.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"

namespace envd::agent {
namespace {

constexpr std::string_view e2b_guest_ip = "169.254.0.21";

constexpr std::string_view usage = R"(Usage: envd serve [FLAGS]

Runs the agent. Each flag is also the variable ENVD_<FLAG>, and with --guest envd.<flag>= on the kernel command line.
The token comes from --token-file, ENVD_ACCESS_TOKEN or the first POST /init; until then all else is refused.

Example:
  envd serve --listen tcp://127.0.0.1:8700 --token-file ./token

)";

Result<> parse_hash(std::string_view text, std::string& hash) {
  hash = to_lower(trim(text));
  if (hash.size() != 128 || hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return fail(Code::invalid_argument, "a SHA-512 hash is 128 hex digits: printf %s \"$TOKEN\" | sha512sum");
  }
  return {};
}

// Stands for a size that no flag has set.
constexpr std::size_t unset = -1;

// Held output has a reserved share of the memory budget. Raising that share raises the default budget by as much.
Result<> size_memory(std::size_t& budget, std::size_t& output) {
  constexpr std::size_t mebibyte = 1 << 20;
  const std::size_t usual = std::clamp<std::size_t>(machine_memory() / 8 / mebibyte, 4, 128) * mebibyte;
  const std::size_t usual_output = std::min(process::OutputLimits().total, (budget == unset ? usual : budget) / 4);
  if (output == unset) output = usual_output;
  if (budget == unset) budget = usual - usual_output + std::max(output, usual_output);
  if (budget == 0 || output < budget) return {};
  return fail(Code::invalid_argument, "--max-held-output is a part of --max-held-memory, and must be less");
}

}  // namespace

std::string default_socket_path() {
  if (::geteuid() == 0) return "/run/envd.sock";
  const char* directory = std::getenv("XDG_RUNTIME_DIR");
  return directory && *directory ? fmt::format("{}/envd.sock", directory) : "";
}

std::vector<Limits::Row> Limits::rows() {
  process::OutputLimits& output = commands.output;
  return {
      {{"max-held-memory", "SIZE", "All queues and tables together (an eighth of the memory, at most 128M)"},
       &memory,
       nullptr},
      {{"max-head-size", "SIZE", "A request's head (64K)"}, &server.head_size, nullptr},
      {{"max-head-time", "TIME", "To send it (30s)"}, nullptr, &server.head_time},
      {{"max-idle-time", "TIME", "A connection between requests (640s)"}, nullptr, &server.idle_time},
      {{"max-message-size", "SIZE", "An RPC message or JSON body, once decompressed (32M)"}, &message.size, nullptr},
      {{"max-json-depth", "N", "Nesting in JSON (64)"}, &message.json_depth, nullptr},
      {{"max-init-size", "SIZE", "The body of /init (1M)"}, &init_body, nullptr},
      {{"max-connections", "N", "Connections (8192)"}, &server.connections, nullptr},
      {{"max-strangers", "N", "Unauthenticated connections (1024)"}, &server.unauthenticated, nullptr},
      {{"max-stranger-memory", "SIZE", "Total memory of unauthenticated connections (4M)"},
       &server.unauthenticated_memory,
       nullptr},
      {{"max-commands", "N", "Live commands (4096)"}, &commands.live_commands, nullptr},
      {{"max-ended-commands", "N", "Ended commands that are remembered (1024)"}, &commands.ended_commands, nullptr},
      {{"max-ended-time", "TIME", "For how long (10m)"}, nullptr, &commands.ended_time},
      {{"max-command-output", "SIZE", "Output held of each command (1M)"}, &output.window, nullptr},
      {{"max-held-output", "SIZE", "Output held of all commands (a quarter of the held memory, at most 16M)"},
       &output.total,
       nullptr},
      {{"max-slow-reader-time", "TIME", "One stream keeping another waiting (5s)"}, nullptr, &output.slow_reader_time},
      {{"max-dead-reader-time", "TIME", "A stream taking nothing (2m)"}, nullptr, &output.dead_reader_time},
      {{"max-contexts", "N", "Code contexts (256)"}, &contexts, nullptr},
      {{"max-watchers", "N", "Watches, streamed or polled (1024)"}, &watchers, nullptr},
      {{"max-watcher-events", "N", "Events queued for one of them (65536)"}, &watcher_events, nullptr},
      {{"max-listing-entries", "N", "Entries in one listing (1000000)"}, &listing_entries, nullptr},
  };
}

void Options::add_to(Flags& flags) {
  const auto add_to_list = [](std::vector<Address>& list) {
    return [&list](std::string_view text) -> Result<> {
      TRY_LET(address, Address::parse(text));
      list.push_back(std::move(address));
      return {};
    };
  };
  const auto set_profile = [this](std::string_view name) -> Result<> {
    e2b_profile = equals_ignoring_case(name, "e2b");
    if (e2b_profile || equals_ignoring_case(name, "default")) return {};
    return fail(Code::invalid_argument, "there is no profile '{}', only 'default' and 'e2b'", printable(name));
  };
  flags.add({"listen", "ADDRESS", "tcp://IP:PORT, unix:///PATH or vsock://any:PORT; repeatable"}, add_to_list(listen),
            true);
  flags.add({"code-listen", "ADDRESS", "Also serve the code routes here, with no token to peers outside this machine"},
            add_to_list(code_listen), true);
  flags.add({"port", "N", "The port of the default listeners (49983)"}, port);
  flags.add({"token-file", "FILE", "Holds the access token"}, token_file);
  flags.add({"token-sha512", "HEX", "Lets any peer send the first /init, if its token has this hash"},
            [this](std::string_view text) { return parse_hash(text, token_sha512); });
  flags.add({"allow-anonymous", "", "Serve anyone until a token is set"}, allow_anonymous);
  flags.add({"guest", "", "This machine is a sandbox: use vsock and cgroups, and let /init change it"}, guest);
  flags.add({"profile", "NAME", "'e2b' takes the defaults of E2B's envd"}, set_profile);
  flags.add({"isnotfc", "", "With --profile e2b: this is not a Firecracker guest"}, not_firecracker);
  boot.add_to(flags);
  flags.add({"start-command", "CMD", "With --guest, run this shell line as root once per boot"}, start_command);
  flags.add({"shutdown-grace", "TIME", "As PID 1, from SIGTERM to SIGKILL at shutdown (10s)"}, shutdown_grace);
  flags.add({"mmds", "", "With --guest, follow Firecracker's metadata service as E2B fills it"}, mmds);
  flags.add({"forward-ports", "ADDRESS", "With --guest, relay this address's ports to servers on loopback"},
            forward_ports);
  flags.add({"cgroup-root", "DIR", "Give each command a cgroup under DIR (/sys/fs/cgroup with --guest)"}, cgroup_root);
  flags.add({"no-cgroups", "", "Use no cgroups"}, no_cgroups);
  flags.add({"seccomp-dir", "DIR", "More seccomp profiles: each NAME.json, in OCI format"}, seccomp_dir);
  flags.add({"default-seccomp-profile", "NAME", "A profile that every command gets"}, default_seccomp_profile);
  flags.add({"fs-root", "DIR[:ro]", "Keep file calls inside this tree; repeatable"}, fs_roots);
  flags.add({"home", "DIR", "The home of the agent's own account, in place of the one in /etc/passwd"}, home);
  flags.add({"verbose", "", "Log each request and command"}, verbose);
  for (const Limits::Row& row : limits.rows()) {
    if (row.count) flags.add(row.flag, *row.count);
    if (row.time) flags.add(row.flag, *row.time);
  }
}

Result<Options> Options::read(Arguments arguments) {
  Options options;
  options.arguments.assign(arguments.begin(), arguments.end());
  options.limits.memory = options.limits.commands.output.total = unset;
  Flags flags;
  options.add_to(flags);
  // These flags are read from the command line only: an image may well have a variable ENVD_VERSION.
  for (const auto& [name, answer] : {std::pair{"version", protocol_version}, {"commit", product_version()}}) {
    flags.add({name, "", ""}, [&options, line = fmt::format("{}\n", answer)](std::string_view) {
      options.answer = line;
      return Result<>();
    });
  }
  TRY_LET(operands, flags.parse(arguments));
  if (flags.wants_help()) options.answer = std::string(usage) + flags.help();
  if (options.answer) return options;
  if (!operands.empty()) {
    return fail(Code::invalid_argument, "serve takes only flags, not '{}'; --help lists them", printable(operands[0]));
  }
  TRY(flags.parse_environment("ENVD_"));
  if (options.e2b_profile && !options.not_firecracker) {
    options.guest = true;
    options.mmds = true;
    if (options.forward_ports.empty()) options.forward_ports = e2b_guest_ip;
  }
  if (options.guest) {
    TRY_LET(line, guest::read_kernel_command_line());
    TRY(flags.parse_kernel_command_line(line, "envd."));
  }
  options.answer.reset();
  if (!options.guest && (options.mmds || !options.start_command.empty() || !options.forward_ports.empty())) {
    return fail(Code::invalid_argument, "--mmds, --start-command and --forward-ports need --guest");
  }
  if (!options.forward_ports.empty() &&
      (!is_ip_address(options.forward_ports) || is_loopback_ip(options.forward_ports))) {
    return fail(Code::invalid_argument, "--forward-ports takes an IP address of the guest other than loopback");
  }
  if (!options.home.empty() && !options.home.starts_with('/')) {
    return fail(Code::invalid_argument, "--home takes an absolute path");
  }
  if (options.port > 65535) return fail(Code::invalid_argument, "--port is at most 65535");
  TRY(size_memory(options.limits.memory, options.limits.commands.output.total));
  for (const Limits::Row& row : options.limits.rows()) {
    if (row.count ? *row.count == 0 : *row.time <= 0s) {
      return fail(Code::invalid_argument, "--{} must be more than 0", row.flag.name);
    }
  }
  return options;
}

}  // namespace envd::agent
