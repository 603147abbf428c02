// create, add, rm, pause, resume and snapshot.
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/commands/api_command.hpp"
#include "bridge/guest/settings.hpp"

namespace envd::bridge {
namespace {

// What `create` and `add` both say of a sandbox.
struct SandboxFlags {
  explicit SandboxFlags(Flags& flags) {
    flags.add({"env,e", "NAME=VALUE", "a variable for every command; may be repeated"}, pair_into(variables), true);
    flags.add({"metadata", "NAME=VALUE", "a label for lists; may be repeated"}, pair_into(metadata), true);
    flags.add({"user,u", "NAME", "the default user"}, settings.default_user);
    flags.add({"workdir,w", "DIR", "the default directory"}, settings.default_workdir);
    flags.add({"timeout", "TIME", "end it after this long"}, timeout);
    flags.add({"idle-timeout", "TIME", "end it when unused for this long"}, idle_timeout);
    flags.add({"public", "", "let anyone reach its ports"}, is_public);
  }

  void write(JsonWriter& json) {
    if (!variables.empty()) settings.env_vars = variables;
    write_settings(json, settings);
    if (!metadata.empty()) write_map(json, "metadata", metadata);
    if (timeout > 0s) json.member("timeout", whole_seconds(timeout));
    if (idle_timeout > 0s) json.member("idleTimeout", whole_seconds(idle_timeout));
    json.member("allowPublicTraffic", is_public);
  }

  GuestSettings settings;
  StringMap variables;
  StringMap metadata;
  Duration timeout{};
  Duration idle_timeout{};
  bool is_public = false;
};

Result<> write_token(JsonWriter& json, std::string_view name, const std::string& file) {
  if (file.empty()) return {};
  TRY_LET(token, read_secret_file(file));
  json.member(name, token);
  return {};
}

Result<> print_id(const ApiCommand& command, const http::Response& answer, std::string_view member) {
  std::string id;
  TRY_LET(object, JsonObject::parse(answer.body));
  TRY(object.require(member, id).status());
  command.print_answer(answer.body, id);
  return {};
}

// One sandbox's failure does not keep the call from the others. With --json, each answer that has a body is a line.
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
  SandboxFlags sandbox(command.flags);
  std::size_t cpus = 0;
  std::size_t memory = 0;
  bool has_no_internet = false;
  command.flags.add({"cpus", "N", "in place of the template's"}, cpus);
  command.flags.add({"memory", "SIZE", "in place of the template's, as in 2G"}, memory);
  command.flags.add({"no-internet", "", "allow no outbound traffic"}, has_no_internet);
  TRY_LET(goes_on, command.parse(arguments, "create [TEMPLATE|SNAPSHOT] [flags]", 0, 1));
  if (!goes_on) return {};
  if (memory > 0 && memory < (1 << 20)) return fail(Code::invalid_argument, "--memory needs a unit, as in 512M");

  std::string body;
  JsonWriter json(body);
  json.begin_object().member("templateID", command.operands.empty() ? "base" : command.operands[0]);
  sandbox.write(json);
  if (sandbox.timeout == 0s && sandbox.idle_timeout > 0s) json.member("timeout", -1);
  if (has_no_internet) json.member("allow_internet_access", false);
  json.member("cpuCount", cpus).member("memoryMB", memory >> 20).end_object();
  TRY_LET(answer, command.remote.call("POST", "/sandboxes", body));
  return print_id(command, answer, "sandboxID");
}

Result<> add_command(Arguments arguments) {
  ApiCommand command;
  SandboxFlags sandbox(command.flags);
  std::string token_file;
  std::string previous_token_file;
  Duration wait = 30s;
  command.flags.add({"token-file", "FILE", "the agent's token; without it, one is made"}, token_file);
  command.flags.add({"previous-token-file", "FILE", "the token that the agent holds now, to replace it"},
                    previous_token_file);
  command.flags.add({"wait", "TIME", "for the agent to answer (30s)"}, wait);
  TRY_LET(goes_on, command.parse(arguments, "add ID ADDRESS [flags]", 2, 2));
  if (!goes_on) return {};

  std::string body;
  JsonWriter json(body);
  json.begin_object().member("address", command.operands[1]);
  TRY(write_token(json, "accessToken", token_file));
  TRY(write_token(json, "previousAccessToken", previous_token_file));
  sandbox.write(json);
  json.member("readyTimeoutMs", to_millis(wait)).end_object();
  TRY_LET(answer, command.remote.call("PUT", sandbox_path(command.operands[0]), body));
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

  std::string body;
  JsonWriter json(body);
  json.begin_object().member("name", command.operands.size() > 1 ? command.operands[1] : "");
  json.member("memory", !drops_memory).end_object();
  TRY_LET(answer, command.remote.call("POST", sandbox_path(command.operands[0]) + "/snapshots", body));
  return print_id(command, answer, "snapshotID");
}

}  // namespace envd::bridge
