#include "bridge/api/templates.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "bridge/api/dialects/cubesandbox_templates.hpp"
#include "bridge/api/views.hpp"
#include "bridge/lifecycle/state_format.hpp"
#include "bridge/templates/names.hpp"

namespace envd::bridge {
namespace {

Task<Result<std::vector<TemplateInfo>>> hand_made_templates(Call& call) {
  Result<std::vector<TemplateInfo>> listed = co_await call.services.machines.templates();
  if (!listed && listed.error().code == Code::unimplemented) co_return std::vector<TemplateInfo>();
  if (listed) std::erase_if(*listed, [](const TemplateInfo& info) { return !info.is_hand_made; });
  co_return std::move(listed);
}

void write_build_facts(JsonWriter& json, const BuildRecord& build) {
  write_size(json.member("buildID", build.id), build.size);
  json.member("envdVersion", build.envd_version.empty() ? protocol_version : std::string_view(build.envd_version));
}

}  // namespace

Task<Result<std::vector<TemplateRecord>>> all_templates(Call& call) {
  CO_TRY_LET(hand_made, co_await hand_made_templates(call));
  const Catalog& catalog = call.services.catalog;
  std::vector<TemplateRecord> records;
  for (const auto& [id, record] : catalog.all()) {
    if (!record.is_usable_by(call.team.name)) continue;
    if (!record.tags.empty() || record.has_unfinished_build()) records.push_back(record);
  }
  for (const TemplateInfo& info : hand_made) {
    if (!catalog.find_build(info.names.front(), call.team.name)) records.push_back(TemplateRecord::of(info));
  }
  co_return std::move(records);
}

Task<Result<TemplateRecord>> find_template(Call& call, std::string reference) {
  const Catalog& catalog = call.services.catalog;
  const std::string name = Reference::parse(reference).name;
  // Until a build of it has succeeded, a name does not hide the launcher's.
  if (const TemplateRecord* built = catalog.find(name, call.team.name);
      built && (built->id == name || !built->tags.empty())) {
    co_return *built;
  }
  CO_TRY_LET(hand_made, co_await hand_made_templates(call));
  if (const TemplateInfo* info = named(hand_made, cut(reference, ':').first)) co_return TemplateRecord::of(*info);
  if (const TemplateRecord* built = catalog.find(name, call.team.name)) co_return *built;
  co_return fail(Code::not_found, "template '{}' was not found", excerpt(reference));
}

Task<Result<TemplateRecord>> find_built_template(Call& call, std::string reference) {
  CO_TRY_LET(record, co_await find_template(call, reference));
  CO_TRY(check_owner(call, record));
  if (!record.is_hand_made) co_return std::move(record);
  co_return fail(Code::unimplemented,
                 "this bridge does not support changing '{}', a template that was made on the host",
                 excerpt(reference));
}

Result<> check_owner(const Call& call, const TemplateRecord& record) {
  if (record.is_hand_made || may_see(call.team.name, record.team)) return {};
  return fail(Code::permission_denied, "template '{}' is the operator's", record.id);
}

Task<Result<>> admit_build(Call& call, const BuildRecord& build) {
  const Resources wanted{0, build.size.memory_mb, build.least_size().of_image().disk_mb};
  CO_TRY(co_await call.services.admission.admit_within_team(call.team.name, wanted));
  co_return {};
}

Result<const BuildRecord*> find_build(const TemplateRecord& record, std::string_view build_id) {
  if (const BuildRecord* build = record.build(build_id)) return build;
  return fail(Code::not_found, "build '{}' was not found", excerpt(build_id));
}

void write_names(JsonWriter& json, const TemplateRecord& record) {
  json.member("templateID", record.id).member("public", record.is_public);
  write_strings(json, "names", record.names);
  write_strings(json, "aliases", record.names);
}

void write_template(JsonWriter& json, const TemplateRecord& record) {
  const BuildRecord* by_default = record.tagged(default_tag);
  const BuildRecord& shown = record.current_build();
  write_names(json, record);
  write_team(json, record.team);
  write_build_facts(json, shown);
  json.member("buildStatus", name_of(shown.status)).member("buildCount", record.build_count);
  json.member("spawnCount", record.spawn_count).member("isDefault", record.is_hand_made).key("createdBy").raw("null");
  write_time(json, "lastSpawnedAt", record.last_spawned_at);
  write_time(json, "createdAt", record.created_at);
  write_time(json, "updatedAt", record.updated_at);
  if (by_default) write_build(json.key("defaultBuild"), with_tags(record, *by_default));
  cubesandbox::write_template_status(json, record);
}

TaggedBuild with_tags(const TemplateRecord& record, const BuildRecord& build) {
  return {&build, build.status == BuildStatus::ready ? record.tags_of(build.id) : build.wanted_tags};
}

void write_build(JsonWriter& json, const TaggedBuild& tagged) {
  const BuildRecord& build = *tagged.build;
  write_build_facts(json.begin_object().member("status", name_of(build.status)), build);
  write_strings(json, "tags", tagged.tags);
  write_time(json, "createdAt", build.created_at);
  write_time(json, "updatedAt", build.updated_at);
  if (build.has_ended()) write_time(json, "finishedAt", build.updated_at);
  json.end_object();
}

}  // namespace envd::bridge
