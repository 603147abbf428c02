#include "bridge/commands/serve_options.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/domain.hpp"
#include "bridge/commands/cluster_flags.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/commands/egress_flags.hpp"

namespace envd::bridge {
namespace {

Result<> check_domain(std::string_view domain) {
  if (is_domain(domain)) return {};
  return fail(Code::invalid_argument,
              "--domain '{}' must be a name such as sandbox.example.com, with a port or without", printable(domain));
}

Flags::Setter dialect_into(Dialect& dialect) {
  return [&dialect](std::string_view text) -> Result<> {
    const std::string name = to_lower(trim(text));
    if (name != "e2b" && name != "cubesandbox") return fail(Code::invalid_argument, "expected e2b or cubesandbox");
    dialect = name == "e2b" ? Dialect::e2b : Dialect::cubesandbox;
    return {};
  };
}

Flags::Setter pool_into(PoolSizes& sizes) {
  return [&sizes](std::string_view text) -> Result<> {
    const auto [name, count] = cut(text, '=');
    const auto size = parse_integer<std::uint16_t>(trim(count));
    if (trim(name).empty() || !size)
      return fail(Code::invalid_argument, "expected a template and a count, as in base=4");
    if (!sizes.emplace(trim(name), *size).second)
      return fail(Code::invalid_argument, "that template has a pool already");
    return {};
  };
}

bool is_local(const Address& address) {
  return address.kind == Address::Kind::unix_socket ||
         (address.kind == Address::Kind::tcp && is_loopback_ip(address.host));
}

Result<> check_file(std::string_view flag, const std::string& path) {
  struct stat file{};
  if (::access(path.c_str(), X_OK) < 0 || ::stat(path.c_str(), &file) < 0) {
    return os_error(errno, "{} '{}'", flag, path);
  }
  if (S_ISDIR(file.st_mode)) return os_error(EISDIR, "{} '{}'", flag, path);
  return {};
}

Result<> check_program(std::string_view flag, const std::string& program, std::string_view example) {
  if (contains(program, "/")) return check_file(flag, program);
  const char* path = std::getenv("PATH");
  for (const std::string_view folder : split(path ? path : "/bin:/usr/bin", ':')) {
    if (check_file(flag, fmt::format("{}/{}", folder.empty() ? "." : folder, program))) return {};
  }
  return fail(Code::not_found, "{} '{}' is not on PATH; give its path, such as {}", flag, program, example);
}

Result<> check(const ServeOptions& options, bool insecure_http) {
  if (options.listen.empty()) return fail(Code::invalid_argument, "give --listen, such as tcp://127.0.0.1:3000");
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return fail(Code::invalid_argument, "--tls-cert and --tls-key go together");
  }
  for (const Address& address : options.listen) {
    if (!options.tls_cert.empty() || insecure_http || is_local(address)) continue;
    return fail(Code::invalid_argument,
                "{} would carry keys and tokens in the clear: give --tls-cert and --tls-key, or --insecure-http",
                address.to_string());
  }
  if (std::min({options.guest_timeout, options.ready_timeout, options.launcher_timeout}) <= 0s) {
    return fail(Code::invalid_argument, "--guest-timeout, --ready-timeout and --launcher-timeout must be above 0");
  }
  if (options.mount_timeout < 3s || options.mount_timeout > 24h) {
    return fail(Code::invalid_argument, "--mount-timeout must be from 3s to 24h");
  }
  TRY(options.mount_roots.check_apart_from(options.state_dir, "--state-dir"));
  TRY(options.mount_roots.check_apart_from(options.tls_key, "--tls-key"));
  std::size_t pooled = 0;
  for (const auto& [name, size] : options.warm_pools) pooled += size;
  if (pooled > 0 && options.launcher.empty()) return fail(Code::invalid_argument, "--warm-pool needs --launcher");
  if (pooled > 0 && pooled >= options.host_limits.sandboxes) {
    return fail(Code::invalid_argument, "pooled guests count as sandboxes, so --max-sandboxes must be above {}",
                pooled);
  }
  if (!options.launcher.empty()) TRY(check_program("--launcher", options.launcher, "/usr/lib/envd/launchers/qemu"));
  if (!options.builds.builder.empty()) {
    if (options.launcher.empty() || options.state_dir.empty()) {
      return fail(Code::invalid_argument, "--builder needs --launcher and --state-dir");
    }
    TRY(check_program("--builder", options.builds.builder, "/usr/bin/envd-template"));
  }
  if (options.host_limits.launches == 0) return fail(Code::invalid_argument, "--max-launches must be above 0");
  if (options.builds.max_at_once == 0) return fail(Code::invalid_argument, "--max-builds must be above 0");
  return options.domain.empty() ? Result<>() : check_domain(options.domain);
}

}  // namespace

Result<std::optional<ServeOptions>> ServeOptions::parse(Arguments arguments) {
  ServeOptions options;
  std::vector<std::string> listen;
  bool insecure_http = false;
  Flags flags;
  flags.add({"listen", "ADDRESS", "tcp://IP:PORT or unix:///PATH; may be repeated"}, listen);
  flags.add({"api-key-file", "FILE", "KEY [TEAM] on each line; read again on SIGHUP (or set ENVD_BRIDGE_API_KEY)"},
            options.key_file);
  flags.add({"state-dir", "DIR", "keep sandboxes and snapshots across restarts"}, options.state_dir);
  flags.add({"domain", "NAME[:PORT]", "sandboxes are <port>-<id>.NAME"}, options.domain);
  flags.add({"tls-cert", "FILE", "PEM certificate chain; read again on SIGHUP"}, options.tls_cert);
  flags.add({"tls-key", "FILE", "its PEM key"}, options.tls_key);
  flags.add({"no-http2", "", "serve HTTP/1.1 alone"}, options.no_http2);
  flags.add({"insecure-http", "", "allow plain HTTP beyond loopback"}, insecure_http);
  flags.add({"launcher", "PROGRAM", "boots, kills, pauses and snapshots guests"}, options.launcher);
  flags.add({"builder", "PROGRAM", "makes the templates that SDKs build: envd-template"}, options.builds.builder);
  flags.add({"warm-pool", "TEMPLATE=N", "keep N guests started, ready for create; may be repeated"},
            pool_into(options.warm_pools), true);
  flags.add({"dialect", "NAME", "whose meaning a request has where APIs differ: e2b (default) or cubesandbox"},
            dialect_into(options.dialect));
  EgressFlags egress(flags);
  flags.add(
      {"mount-root", "DIR[:ro]", "sandboxes may mount this folder and those below it; may be repeated"},
      [&](std::string_view text) { return options.mount_roots.add(text); }, true);
  flags.add({"volume-size", "SIZE", "that one volume may hold (10G)"}, options.volume_size);
  flags.add({"max-event-bytes", "SIZE", "of lifecycle events that are kept (8M)"}, options.max_event_bytes);
  flags.add({"max-sandboxes", "N", "(4096)"}, options.host_limits.sandboxes);
  flags.add({"max-memory", "SIZE", "of all running guests together; with none, they may overcommit"},
            options.host_limits.memory);
  flags.add({"min-free-memory", "SIZE", "below which no sandbox is started or resumed (5% of the host's)"},
            [&](std::string_view text) -> Result<> {
              TRY_LET(size, parse_size(text));
              options.host_limits.free_memory = size;
              return {};
            });
  flags.add({"min-free-disk", "SIZE", "under --state-dir, below which no sandbox is started (64M)"},
            options.host_limits.free_disk);
  flags.add({"max-launches", "N", "sandboxes that start at once; more wait (16)"}, options.host_limits.launches);
  flags.add({"max-queued-launches", "N", "that may wait (256)"}, options.host_limits.queued_launches);
  flags.add({"max-log-bytes", "SIZE", "of all sandboxes' logs together (128M)"}, options.max_log_bytes);
  flags.add({"max-builds", "N", "that run at once; more wait (2)"}, options.builds.max_at_once);
  flags.add({"max-connections", "N", "from clients that have proved a token or key (16384)"}, options.max_connections);
  flags.add({"max-sandbox-connections", "N", "open requests to one sandbox (512)"}, options.max_sandbox_connections);
  flags.add({"guest-timeout", "TIME", "for a guest to accept a connection or answer /health (10s)"},
            options.guest_timeout);
  flags.add({"ready-timeout", "TIME", "for the agent of a launched or resumed guest (120s)"}, options.ready_timeout);
  flags.add({"launcher-timeout", "TIME", "for one run of the launcher (120s)"}, options.launcher_timeout);
  flags.add({"mount-timeout", "TIME", "for a silent mount, until its calls fail in the guest (30s)"},
            options.mount_timeout);
  flags.add({"drain-timeout", "TIME", "for open requests after SIGTERM (10s)"}, options.drain_timeout);
  add_cluster_flags(flags, options.cluster);
  flags.add({"verbose,v", "", "log every request"}, options.verbose);

  TRY_LET(operands, parse_command(flags, arguments, "serve --listen ADDRESS --api-key-file FILE [flags]"));
  if (!operands) return std::nullopt;
  if (!operands->empty()) return fail(Code::invalid_argument, "serve takes no '{}'", printable(operands->front()));
  for (const std::string& text : listen) {
    TRY_LET(address, Address::parse(text));
    options.listen.push_back(std::move(address));
  }
  options.domain = to_lower(trim(options.domain));
  TRY(check(options, insecure_http));
  TRY(options.mount_roots.check_apart_from(options.key_file, "--api-key-file"));
  TRY_LET(chosen, egress.options());
  options.egress = std::move(chosen);
  options.builds.launcher = options.launcher;
  options.builds.egress_flags = egress.spelled_out();
  options.builds.egress_proxy = egress.proxy();
  options.builds.workspace = std::filesystem::absolute(options.state_dir + "/templates/builder");
  TRY(complete_cluster_options(options));
  TRY_LET(keys, read_keys(options.key_file));
  options.keys = std::move(keys);
  // Remove the secrets: the launcher and its children inherit the environment.
  ::unsetenv(api_key_variable);
  ::unsetenv(egress_proxy_variable);
  return options;
}

}  // namespace envd::bridge
