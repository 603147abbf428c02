#include "agent/code/routes.hpp"

#include <array>

#include "agent/code/stream.hpp"
#include "agent/process/convert.hpp"
#include "agent/resumable.hpp"
#include "base/budget.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "code/contexts.hpp"
#include "rpc/errors.hpp"

namespace envd::agent {
namespace {

struct ExecuteRequest {
  std::optional<std::string> code;
  std::string context_id;
  std::string language;
  StringMap env_vars;
  void describe(Fields& f) {
    f.add(1, "code", code).add(2, "context_id", context_id).add(3, "language", language).add(4, "env_vars", env_vars);
  }
};

struct CreateRequest {
  std::string language;
  std::string cwd;
  std::string name;
  StringMap env_vars;
  msg::Limits limits;
  std::string seccomp_profile;
  void describe(Fields& f) {
    f.add(1, "language", language).add(2, "cwd", cwd).add(3, "name", name).add(4, "env_vars", env_vars);
    f.add(5, "limits", limits).add(6, "seccomp_profile", seccomp_profile);
  }
};

Result<code::ContextSpec> context_spec(const Sandbox& sandbox, const CreateRequest& request, const std::string& user,
                                       const std::string& cwd) {
  TRY_LET(language, code::find_language(request.language));
  const auto charge = std::make_shared<Charge>();
  TRY(charge->resize(footprint_of(request.env_vars), "this context's variables"));
  const auto kept = std::make_shared<const CreateRequest>(request);
  auto describe = [&sandbox, kept, charge, user, cwd]() -> Result<process::CommandSpec> {
    TRY_LET(current, sandbox.find_user(user));
    TRY_LET(spec, spec_for(sandbox, std::move(current), {.env = kept->env_vars, .cwd = cwd}));
    spec.limits = {kept->limits.memory_bytes, kept->limits.cpu_millis, kept->limits.pids};
    spec.seccomp_profile = kept->seccomp_profile;
    return std::move(spec);
  };
  return code::ContextSpec{.language = std::move(language),
                           .name = std::string(trim(request.name)),
                           .user = user,
                           .cwd = cwd,
                           .save_request = [kept] { return save_as_bytes(*kept); },
                           .describe_command = std::move(describe)};
}

Result<code::ContextSpec> context_spec(const Call& call, const CreateRequest& request) {
  TRY_LET(user, call.user());
  TRY_LET(first, spec_for(call.agent.sandbox, user, {.cwd = request.cwd}));
  return context_spec(call.agent.sandbox, request, user.name, first.directory);
}

// A client without an access token acts as the default user, and must not gain root by using root's context.
bool may_see(const Call& call, const code::Context& context) {
  if (!call.entrance.is_trusted) return true;
  const Result<User> user = call.user();
  return user && user->name == context.spec().user;
}

Result<std::shared_ptr<code::Context>> find_context(const Call& call, std::string_view key) {
  if (auto context = call.agent.contexts->find(key); context && may_see(call, *context)) return context;
  return fail(Code::not_found, "context {} not found", printable(key.substr(0, 128)));
}

Result<std::shared_ptr<code::Context>> choose_context(const Call& call, const ExecuteRequest& request) {
  if (!request.context_id.empty()) {
    if (!request.language.empty()) return fail(Code::invalid_argument, "give context_id or language, not both");
    return find_context(call, request.context_id);
  }
  TRY_LET(spec, context_spec(call, {.language = request.language}));
  return call.agent.contexts->default_for(std::move(spec));
}

void write_context(JsonWriter& json, const code::Context& context) {
  const code::ContextSpec& spec = context.spec();
  json.begin_object().member("id", context.id()).member("language", spec.language.name).member("cwd", spec.cwd);
  if (!spec.name.empty()) json.member("name", spec.name);
  json.end_object();
}

Task<Result<>> execute(Call& call) {
  ExecuteRequest request;
  CO_TRY(co_await call.read_json(request));
  if (!request.code) co_return fail(Code::invalid_argument, "code is missing");
  CO_TRY_LET(context, choose_context(call, request));
  CO_TRY_LET(run,
             call.agent.contexts->run(std::move(context), {std::move(*request.code), std::move(request.env_vars)}));
  co_return co_await stream_run(call, std::move(run));
}

Task<Result<>> create_context(Call& call) {
  CreateRequest request;
  CO_TRY(co_await call.read_json(request));
  CO_TRY_LET(spec, context_spec(call, request));
  CO_TRY_LET(context, co_await call.agent.contexts->create(std::move(spec)));
  std::string body;
  JsonWriter json(body);
  write_context(json, *context);
  call.exchange.respond_json(200, body);
  co_return {};
}

Task<Result<>> list_contexts(Call& call) {
  for (const char* language : {"python", "javascript"}) {  // E2B's server creates these two at start-up
    if (auto spec = context_spec(call, {.language = language})) call.agent.contexts->offer_default(std::move(*spec));
  }
  std::string body;
  JsonWriter json(body);
  json.begin_array();
  // As in E2B's server, the context that a client created last comes last.
  for (const bool is_default : {true, false}) {
    for (const auto& context : call.agent.contexts->all()) {
      if (context->spec().is_default == is_default && may_see(call, *context)) write_context(json, *context);
    }
  }
  json.end_array();
  call.exchange.respond_json(200, body);
  co_return {};
}

Task<Result<>> restart_context(Call& call) {
  CO_TRY_LET(context, find_context(call, call.parameter));
  co_await context->restart();
  call.exchange.respond_json(200, "null");
  co_return {};
}

Task<Result<>> interrupt_context(Call& call) {
  CO_TRY_LET(context, find_context(call, call.parameter));
  context->interrupt();
  call.exchange.respond_json(200, "null");
  co_return {};
}

Task<Result<>> delete_context(Call& call) {
  CO_TRY_LET(context, find_context(call, call.parameter));
  co_await call.agent.contexts->remove(context);
  call.exchange.respond_json(200, "null");
  co_return {};
}

Task<Result<>> report_health(Call& call) {
  call.exchange.respond_json(200, R"("OK")");
  co_return {};
}

// Sends errors as plain text, because the SDKs show an error's body verbatim.
template <Handler handler>
Task<Result<>> with_plain_errors(Call& call) {
  Result<> outcome = co_await handler(call);
  if (outcome || call.exchange.status() != 0) co_return outcome;
  call.exchange.response_headers().set("X-Content-Type-Options", "nosniff");
  call.exchange.respond(rest_status(outcome.error()), "text/plain; charset=utf-8", outcome.error().message);
  co_return {};
}

}  // namespace

Result<code::ContextSpec> saved_context_spec(const Agent& agent, const code::SavedContext& saved) {
  CreateRequest request;
  TRY(decode_proto(saved.request, request));
  return context_spec(agent.sandbox, request, saved.user, saved.cwd);
}

std::span<const Route> code_routes() {
  static constexpr auto table = std::to_array<Route>({
      {"GET", "/health", report_health, Access::anyone},
      resumed_by(with_plain_errors<resume_run>, {"POST", "/execute", with_plain_errors<execute>}),
      {"GET", "/contexts", list_contexts},
      {"POST", "/contexts", with_plain_errors<create_context>},
      {"POST", "/contexts/{id}/restart", with_plain_errors<restart_context>},
      {"POST", "/contexts/{id}/interrupt", with_plain_errors<interrupt_context>},
      {"DELETE", "/contexts/{id}", with_plain_errors<delete_context>},
  });
  return table;
}

}  // namespace envd::agent
