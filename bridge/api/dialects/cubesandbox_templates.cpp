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

void read_size(JsonObject& body, BuildRecord& build) {
  std::int64_t millicores = 2000;
  std::string writable;
  build.size.memory_mb = 1024;
  body.read("cpu", millicores).read("memory", build.size.memory_mb).read("writableLayerSize", writable);
  build.size.cpu_count = millicores / 1000 + (millicores % 1000 > 0);
  if (writable.ends_with('i')) writable += 'B';
  const Result<std::size_t> bytes = parse_size(writable.empty() ? "0" : writable);
  if (!bytes) body.reject("writableLayerSize", "must be a size such as 1G");
  if (bytes) build.min_free_mb = static_cast<std::int64_t>(*bytes >> 20);
}

// Adds the readiness probe. The agent's own ports need none, since they respond from the start.
void write_probe(JsonWriter& recipe, JsonObject& body) {
  constexpr std::int64_t code_port = 49999;
  std::vector<std::int64_t> exposed;
  std::int64_t port = 0;
  std::string path = "/health";
  body.read("exposedPorts", exposed).read("probePort", port).read("probePath", path);
  if (port < 0 || port > 65535) body.reject("probePort", "must be a port");
  if (!path.starts_with('/')) body.reject("probePath", "must start with /");
  if (port > 0 && port != agent_port && port != code_port) {
    recipe.member("readyUrl", fmt::format("http://localhost:{}{}", port, path));
  }
}

std::string read_recipe(JsonObject& body) {
  std::string image;
  std::string text;
  JsonWriter recipe(text);
  body.require("image", image);
  if (trim(image).empty()) body.reject("image", "is required");
  if (contains(image, "@") && !cut(image, '@').second.starts_with("sha256:")) {
    body.reject("image", "cannot hold a login; give registryUsername and registryPassword");
  }
  recipe.begin_object().member("fromImage", image).member("runsImageCommand", true);
  for (const auto& [theirs, ours] : {std::pair("env", "Env"), {"command", "Entrypoint"}, {"args", "Cmd"}}) {
    std::vector<std::string> words;
    body.read(theirs, words);
    if (!words.empty()) write_strings(recipe, ours, words);
  }
  write_probe(recipe, body);
  recipe.end_object();
  return text;
}

Task<Result<Reply>> begin(Call& call, std::string name, BuildRecord build) {
  Recipe recipe{.json = build.recipe};
  CO_TRY(finish(call.body.read("registryUsername", recipe.username).read("registryPassword", recipe.password)));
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
  std::string name;
  std::string unused;
  call.body.read("alias", name).read("name", name).read("instanceType", unused).read("networkType", unused);
  name = Reference::parse(name).name;
  if (!name.empty()) CO_TRY(check_template_name(name));
  BuildRecord build{.recipe = read_recipe(call.body)};
  read_size(call.body, build);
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
