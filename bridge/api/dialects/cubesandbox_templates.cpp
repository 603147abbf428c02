#include "bridge/api/dialects/cubesandbox_templates.hpp"

#include <algorithm>
#include <array>

#include "base/flags.hpp"
#include "base/text.hpp"
#include "bridge/api/network.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/templates.hpp"
#include "bridge/proxy/routing.hpp"
#include "bridge/templates/names.hpp"

namespace envd::bridge {
namespace {

struct StartedJob {
  std::string template_id;
  std::string build_id;
  std::string status = "RUNNING";

  void describe(Fields& f) {
    f.add("templateID", template_id).add("jobID", build_id).add("buildID", build_id).add("status", status);
  }
};

// The builder's recipe for a template that runs an image's own command.
struct ImageRecipe {
  std::string image;
  std::vector<std::string> env;
  std::vector<std::string> entrypoint;
  std::vector<std::string> arguments;
  std::string ready_url;
  bool runs_image_command = true;

  void describe(Fields& f) {
    f.add("fromImage", image).add("runsImageCommand", runs_image_command).sparse("Env", env);
    f.sparse("Entrypoint", entrypoint).sparse("Cmd", arguments).sparse("readyUrl", ready_url);
  }
};

struct TemplateBody {
  std::string alias;  // an older name for `name`
  std::optional<std::string> name;
  ImageRecipe recipe;
  std::int64_t millicores = 2000;
  std::int64_t memory_mb = 1024;
  std::string writable_size;
  std::int64_t writable_mb = 0;  // parsed from the size
  std::int64_t probe_port = 0;
  std::string probe_path = "/health";
  // Accepted and ignored.
  std::vector<std::int64_t> exposed_ports;
  std::string instance_type;
  std::string network_type;

  void describe(Fields& f) {
    f.add("alias", alias).add("name", name).add("image", recipe.image).add("env", recipe.env);
    f.add("command", recipe.entrypoint).add("args", recipe.arguments);
    f.add("cpu", millicores).add("memory", memory_mb).add("writableLayerSize", writable_size);
    f.add("probePort", probe_port).add("probePath", probe_path).add("exposedPorts", exposed_ports);
    f.add("instanceType", instance_type).add("networkType", network_type).validated(*this);
  }
  void validate(JsonObject& source);
};

void TemplateBody::validate(JsonObject& source) {
  const std::string& image = recipe.image;
  if (trim(image).empty()) source.reject("image", "is required");
  if (contains(image, "@") && !cut(image, '@').second.starts_with("sha256:"))
    source.reject("image", "cannot hold a login; give registryUsername and registryPassword");

  if (probe_port < 0 || probe_port > 65535) source.reject("probePort", "must be a port");
  if (!probe_path.starts_with('/')) source.reject("probePath", "must start with /");
  // The agent's own ports need no probe, since they respond from the start.
  constexpr std::int64_t code_port = 49999;
  if (probe_port > 0 && probe_port != agent_port && probe_port != code_port)
    recipe.ready_url = fmt::format("http://localhost:{}{}", probe_port, probe_path);

  if (writable_size.ends_with('i')) writable_size += 'B';
  const Result<std::size_t> bytes = parse_size(writable_size.empty() ? "0" : writable_size);
  if (!bytes) source.reject("writableLayerSize", "must be a size such as 1G");
  if (bytes) writable_mb = static_cast<std::int64_t>(*bytes >> 20);
}

struct RegistryLogin {
  Recipe& recipe;

  void describe(Fields& f) { f.add("registryUsername", recipe.username).add("registryPassword", recipe.password); }
};

Task<Result<Reply>> begin(Call& call, std::string name, BuildRecord build) {
  Recipe recipe{.json = build.recipe};
  const RegistryLogin login{recipe};
  CO_TRY(finish(call.body.read(login)));
  CO_TRY(check_build_size(build));
  build.wanted_tags = {std::string(default_tag)};
  build.idempotency = identify(call.idempotency_key, call.id, call.body);
  const auto reservation = co_await admit_build(call, build);
  CO_TRY(reservation);
  CO_TRY_LET(added, co_await call.services.catalog.add_build(call.team.name, std::move(name), std::move(build)));
  CO_TRY(
      co_await call.services.builds.start(added.template_id, added.build_id, std::move(recipe), call.idempotency_key));
  const StartedJob job{added.template_id, added.build_id};
  co_return json_reply(202, job);
}

}  // namespace

std::string cubesandbox::job_status(const BuildRecord& build) {
  constexpr std::array names = {"PENDING", "RUNNING", "READY", "FAILED"};
  return names.at(static_cast<std::size_t>(build.status));
}

Task<Result<Reply>> create_template_from_image(Call& call) {
  CO_TRY(call.services.builds.check_present());
  TemplateBody body;
  CO_TRY(call.body.read(body).status());
  std::string name = Reference::parse(body.name.value_or(body.alias)).name;
  if (!name.empty()) CO_TRY(check_template_name(name));
  const std::int64_t cpus = body.millicores / 1000 + (body.millicores % 1000 > 0);
  BuildRecord build{
      .size = {cpus, body.memory_mb}, .min_free_mb = body.writable_mb, .recipe = to_plain_json(body.recipe)};
  CO_TRY_LET(rules, co_await read_network_rules(call, call.body));
  build.network = rules.value_or(NetworkRules());
  co_return co_await begin(call, std::move(name), std::move(build));
}

Task<Result<Reply>> rebuild_template(Call& call) {
  CO_TRY(call.services.builds.check_present());
  CO_TRY_LET(record, co_await find_built_template(call, call.id));
  const BuildRecord& last = record.current_build();
  if (last.recipe.empty())
    co_return fail(Code::failed_precondition, "only a template that POST /templates made can be rebuilt so");
  BuildRecord build{.size = last.size, .min_free_mb = last.min_free_mb, .network = last.network, .recipe = last.recipe};
  co_return co_await begin(call, record.id, std::move(build));
}

Task<Result<Reply>> set_template_alias(Call& call) {
  std::string alias;
  CO_TRY(finish(call.body.read("alias", alias)));
  alias = to_lower(trim(alias));
  if (!alias.empty()) CO_TRY(check_template_name(alias));
  CO_TRY_LET(found, co_await find_built_template(call, call.id));
  Catalog& catalog = call.services.catalog;
  const Catalog::Edit edit = [&](TemplateRecord& record) -> Result<> {
    if (const TemplateRecord* owner = catalog.find_own(alias, record.team); owner && owner->id != record.id) {
      return fail(Code::already_exists, "template '{}' has the name '{}'", owner->id, alias);
    }
    record.names.assign(alias.empty() ? 0 : 1, alias);
    return {};
  };
  CO_TRY(co_await catalog.change(found.id, edit));
  call.id = found.id;
  co_return co_await get_template(call);
}

}  // namespace envd::bridge
