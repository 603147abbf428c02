// The create, add, rm, pause, resume and snapshot commands.
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/commands/api_command.hpp"
#include "rpc/messages/launcher.hpp"

namespace envd::bridge {
namespace {

// The body of a create or of a registration, as far as flags fill it in.
struct SandboxRequest {
  explicit SandboxRequest(Flags& flags) {
    const auto seconds_into = [](std::int64_t& target) {
      return [&target](std::string_view text) -> Result<> {
        TRY_LET(duration, parse_duration(text));
        target = whole_seconds(duration);
        return {};
      };
    };
    flags.add({"env,e", "NAME=VALUE", "a variable for every command; may be repeated"}, pair_into(variables), true);
    flags.add({"metadata", "NAME=VALUE", "a label for lists; may be repeated"}, pair_into(metadata), true);
    flags.add({"user,u", "NAME", "the default user"}, user);
    flags.add({"workdir,w", "DIR", "the default directory"}, workdir);
    flags.add({"timeout", "TIME", "end it after this long"}, seconds_into(timeout));
    flags.add({"idle-timeout", "TIME", "end it when unused for this long"}, seconds_into(idle_timeout));
    flags.add({"public", "", "let anyone reach its ports"}, is_public);
  }

  void describe(Fields& f) {
    f.sparse("envVars", variables)
        .sparse("metadata", metadata)
        .sparse("defaultUser", user)
        .sparse("defaultWorkdir", workdir);
    f.sparse("timeout", timeout).sparse("idleTimeout", idle_timeout).add("allowPublicTraffic", is_public);
    f.sparse("templateID", template_id).sparse("cpuCount", size.cpu_count).sparse("memoryMB", size.memory_mb);
    f.add("allow_internet_access", internet_access).sparse("address", address).sparse("accessToken", token);
    f.sparse("previousAccessToken", previous_token).add("readyTimeoutMs", ready_timeout_ms);
  }

  StringMap variables;
  StringMap metadata;
  std::string user;
  std::string workdir;
  std::int64_t timeout = 0;
  std::int64_t idle_timeout = 0;
  bool is_public = false;
  // Only for a create.
  std::string template_id;
  MachineSize size;
  std::optional<bool> internet_access;
  // Only for a registration.
  std::string address;
  std::string token;
  std::string previous_token;
  std::optional<std::int64_t> ready_timeout_ms;
};

Result<> read_token(const std::string& file, std::string& target) {
  if (file.empty()) return {};
  TRY_LET(token, read_secret_file(file));
  target = std::move(token);
  return {};
}

// Continues after a failure on one sandbox. With --json, prints each response body on its own line.
Result<> call_on_each(const ApiCommand& command, const std::string& method, const std::string& action,
                      std::string_view body = {}) {
  std::vector<std::string> failures;
  for (const std::string& id : command.operands) {
    const auto answer = command.remote.call(method, sandbox_path(id) + action, body);
    if (answer && command.as_json && !answer->body.empty()) command.print_answer(answer->body, "");
    if (answer) continue;
    if (answer.error().status == 0 || answer.error().status == 401) return answer.error();
    failures.push_back(answer.error().message);
  }
  if (!failures.empty()) return Error(Code::unknown, join(failures, "; "));
  return {};
}

}  // namespace

Result<> create_command(Arguments arguments) {
  ApiCommand command;
  SandboxRequest request(command.flags);
  std::size_t cpus = 0;
  std::size_t memory = 0;
  bool has_no_internet = false;
  command.flags.add({"cpus", "N", "in place of the template's"}, cpus);
  command.flags.add({"memory", "SIZE", "in place of the template's, as in 2G"}, memory);
  command.flags.add({"no-internet", "", "allow no outbound traffic"}, has_no_internet);
  TRY_LET(goes_on, command.parse(arguments, "create [TEMPLATE|SNAPSHOT] [flags]", 0, 1));
  if (!goes_on) return {};
  if (memory > 0 && memory < (1 << 20)) return fail(Code::invalid_argument, "--memory needs a unit, as in 512M");

  request.template_id = command.operands.empty() ? "base" : command.operands[0];
  request.size = {static_cast<std::int64_t>(cpus), static_cast<std::int64_t>(memory >> 20)};
  if (request.timeout == 0 && request.idle_timeout > 0) request.timeout = never;
  if (has_no_internet) request.internet_access = false;
  TRY_LET(answer, command.remote.call("POST", "/sandboxes", to_plain_json(request)));
  SandboxIdentity created;
  TRY(from_plain_json(answer.body, created));
  command.print_answer(answer.body, created.id);
  return {};
}

Result<> add_command(Arguments arguments) {
  ApiCommand command;
  SandboxRequest request(command.flags);
  std::string token_file;
  std::string previous_token_file;
  Duration wait = 30s;
  command.flags.add({"token-file", "FILE", "the agent's token; without it, one is made"}, token_file);
  command.flags.add({"previous-token-file", "FILE", "the token that the agent holds now, to replace it"},
                    previous_token_file);
  command.flags.add({"wait", "TIME", "for the agent to answer (30s)"}, wait);
  TRY_LET(goes_on, command.parse(arguments, "add ID ADDRESS [flags]", 2, 2));
  if (!goes_on) return {};

  request.address = command.operands[1];
  request.ready_timeout_ms = to_millis(wait);
  TRY(read_token(token_file, request.token));
  TRY(read_token(previous_token_file, request.previous_token));
  TRY_LET(answer, command.remote.call("PUT", sandbox_path(command.operands[0]), to_plain_json(request)));
  print(printable_json(answer.body) + "\n");
  return {};
}

Result<> rm_command(Arguments arguments) {
  ApiCommand command;
  TRY_LET(goes_on, command.parse(arguments, "rm ID... [flags]", 1, any_number));
  return goes_on ? call_on_each(command, "DELETE", "") : Result<>();
}

Result<> pause_command(Arguments arguments) {
  ApiCommand command;
  bool drops_memory = false;
  command.flags.add({"no-memory", "", "keep only the disk, so that a resume boots it"}, drops_memory);
  TRY_LET(goes_on, command.parse(arguments, "pause ID... [flags]", 1, any_number));
  return goes_on ? call_on_each(command, "POST", "/pause", drops_memory ? R"({"memory":false})" : "") : Result<>();
}

Result<> resume_command(Arguments arguments) {
  ApiCommand command;
  Duration timeout{};
  command.flags.add({"timeout", "TIME", "end it after this long (as at its create, and 5m at least)"}, timeout);
  TRY_LET(goes_on, command.parse(arguments, "resume ID... [flags]", 1, any_number));
  if (!goes_on) return {};
  return call_on_each(command, "POST", "/resume", fmt::format(R"({{"timeout":{}}})", whole_seconds(timeout)));
}

Result<> snapshot_command(Arguments arguments) {
  ApiCommand command;
  bool drops_memory = false;
  command.flags.add({"no-memory", "", "save only the disk"}, drops_memory);
  TRY_LET(goes_on, command.parse(arguments, "snapshot ID [NAME] [flags]", 1, 2));
  if (!goes_on) return {};

  const SnapshotRequest request{command.operands.size() > 1 ? command.operands[1] : "", !drops_memory};
  TRY_LET(answer,
          command.remote.call("POST", sandbox_path(command.operands[0]) + "/snapshots", to_plain_json(request)));
  SnapshotView taken;
  TRY(from_plain_json(answer.body, taken));
  command.print_answer(answer.body, taken.id);
  return {};
}

}  // namespace envd::bridge
