// The create, add, rm, pause, resume and snapshot commands.
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/bodies.hpp"
#include "bridge/commands/api_command.hpp"

namespace envd::bridge {
namespace {

// The flags that a create and a registration share.
void add_sandbox_flags(Flags& flags, SandboxBody& body, bool& is_public) {
  const auto seconds_into = [](std::optional<std::int64_t>& target) {
    return [&target](std::string_view text) -> Result<> {
      TRY_LET(duration, parse_duration(text));
      target = duration > 0s ? std::optional(whole_seconds(duration)) : std::nullopt;
      return {};
    };
  };
  // The map stays unset without the flag, so that a registration keeps what the sandbox has.
  const auto pairs_into = [](std::optional<StringMap>& target) {
    return [&target](std::string_view text) { return pair_into(target ? *target : target.emplace())(text); };
  };
  flags.add({"env,e", "NAME=VALUE", "a variable for every command; may be repeated"},
            pairs_into(body.settings.env_vars), true);
  flags.add({"metadata", "NAME=VALUE", "a label for lists; may be repeated"}, pairs_into(body.metadata), true);
  flags.add({"user,u", "NAME", "the default user"}, body.settings.default_user);
  flags.add({"workdir,w", "DIR", "the default directory"}, body.settings.default_workdir);
  flags.add({"timeout", "TIME", "end it after this long"}, seconds_into(body.timeout.seconds));
  flags.add({"idle-timeout", "TIME", "end it when unused for this long"}, seconds_into(body.idle_timeout));
  flags.add({"public", "", "let anyone reach its ports"}, is_public);
}

Result<> read_token(const std::string& file, std::optional<std::string>& target) {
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
  CreateBody body;
  add_sandbox_flags(command.flags, body.sandbox, body.inbound.public_traffic.emplace());
  std::size_t cpus = 0;
  std::size_t memory = 0;
  bool has_no_internet = false;
  command.flags.add({"cpus", "N", "in place of the template's"}, cpus);
  command.flags.add({"memory", "SIZE", "in place of the template's, as in 2G"}, memory);
  command.flags.add({"no-internet", "", "allow no outbound traffic"}, has_no_internet);
  TRY_LET(goes_on, command.parse(arguments, "create [TEMPLATE|SNAPSHOT] [flags]", 0, 1));
  if (!goes_on) return {};
  if (memory > 0 && memory < (1 << 20)) return fail(Code::invalid_argument, "--memory needs a unit, as in 512M");

  SandboxBody& sandbox = body.sandbox;
  sandbox.template_id = command.operands.empty() ? "base" : command.operands[0];
  if (!sandbox.timeout.seconds && sandbox.idle_timeout) sandbox.timeout.seconds = never;
  body.cpu_count = static_cast<std::int64_t>(cpus);
  body.memory_mb = static_cast<std::int64_t>(memory >> 20);
  InternetAccess internet;
  if (has_no_internet) internet.snake_case = false;
  TRY_LET(answer, command.remote.call("POST", "/sandboxes", to_plain_json(Merged{body, internet})));
  SandboxIdentity created;
  TRY(from_plain_json(answer.body, created));
  command.print_answer(answer.body, created.id);
  return {};
}

Result<> add_command(Arguments arguments) {
  ApiCommand command;
  RegistrationBody body;
  add_sandbox_flags(command.flags, body.sandbox, body.public_traffic.emplace());
  std::string token_file;
  std::string previous_token_file;
  Duration wait = 30s;
  command.flags.add({"token-file", "FILE", "the agent's token; without it, one is made"}, token_file);
  command.flags.add({"previous-token-file", "FILE", "the token that the agent holds now, to replace it"},
                    previous_token_file);
  command.flags.add({"wait", "TIME", "for the agent to answer (30s)"}, wait);
  TRY_LET(goes_on, command.parse(arguments, "add ID ADDRESS [flags]", 2, 2));
  if (!goes_on) return {};

  body.address = command.operands[1];
  body.ready_timeout_ms = to_millis(wait);
  TRY(read_token(token_file, body.access_token));
  TRY(read_token(previous_token_file, body.previous_token));
  TRY_LET(answer, command.remote.call("PUT", sandbox_path(command.operands[0]), to_plain_json(body)));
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
  if (!goes_on) return {};
  PauseBody body;
  if (drops_memory) body.memory = false;
  return call_on_each(command, "POST", "/pause", to_plain_json(body));
}

Result<> resume_command(Arguments arguments) {
  ApiCommand command;
  Duration timeout{};
  command.flags.add({"timeout", "TIME", "end it after this long (as at its create, and 5m at least)"}, timeout);
  TRY_LET(goes_on, command.parse(arguments, "resume ID... [flags]", 1, any_number));
  if (!goes_on) return {};
  return call_on_each(command, "POST", "/resume", to_plain_json(TimeoutBody{whole_seconds(timeout)}));
}

Result<> snapshot_command(Arguments arguments) {
  ApiCommand command;
  bool drops_memory = false;
  command.flags.add({"no-memory", "", "save only the disk"}, drops_memory);
  TRY_LET(goes_on, command.parse(arguments, "snapshot ID [NAME] [flags]", 1, 2));
  if (!goes_on) return {};

  const SnapshotBody request{command.operands.size() > 1 ? command.operands[1] : "", !drops_memory};
  TRY_LET(answer,
          command.remote.call("POST", sandbox_path(command.operands[0]) + "/snapshots", to_plain_json(request)));
  SnapshotView taken;
  TRY(from_plain_json(answer.body, taken));
  command.print_answer(answer.body, taken.id);
  return {};
}

}  // namespace envd::bridge
