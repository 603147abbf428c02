#include "bridge/api/templates.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "bridge/api/dialects/cubesandbox_templates.hpp"
#include "bridge/api/views.hpp"
#include "bridge/templates/names.hpp"

namespace envd::bridge {
namespace {

Task<Result<std::vector<TemplateInfo>>> hand_made_templates(Call& call) {
  Result<std::vector<TemplateInfo>> listed = co_await call.services.machines.templates();
  if (!listed && listed.error().code == Code::unimplemented) co_return std::vector<TemplateInfo>();
  if (listed) std::erase_if(*listed, [](const TemplateInfo& info) { return !info.is_hand_made; });
  co_return std::move(listed);
}

BuildFacts facts_of(const BuildRecord& build) {
  return {build.id, build.size, build.envd_version.empty() ? std::string(protocol_version) : build.envd_version};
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
  // A built template shadows the launcher's template of the same name only once a build has succeeded.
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

Task<Result<>> check_team_has_room(Call& call, const BuildRecord& build) {
  const Resources wanted{0, build.size.memory_mb, resources_of_image(build.least_size()).disk_mb};
  CO_TRY(co_await call.services.admission.admit_within_team(call.team.name, wanted));
  co_return {};
}

Task<Result<Admission::Reservation>> admit_build(Call& call, const BuildRecord& build) {
  Admission& admission = call.services.admission;
  CO_TRY(admission.check_takes_creates());
  CO_TRY(admission.check_free_space());
  CO_TRY(admission.check_host({.sandboxes = 1, .memory_mb = build.size.memory_mb}));
  CO_TRY(co_await check_team_has_room(call, build));
  co_return co_await admission.admit_within_team(call.team.name, resources_of_image(build.least_size()));
}

Result<const BuildRecord*> find_build(const TemplateRecord& record, std::string_view build_id) {
  if (const BuildRecord* build = record.build(build_id)) return build;
  return fail(Code::not_found, "build '{}' was not found", excerpt(build_id));
}

BuildView to_build_view(const TemplateRecord& record, const BuildRecord& build) {
  return {.facts = facts_of(build),
          .status = build.status,
          .tags = build.status == BuildStatus::ready ? record.tags_of(build.id) : build.wanted_tags,
          .created_at = build.created_at,
          .updated_at = build.updated_at,
          .finished_at = build.has_ended() ? std::optional(build.updated_at) : std::nullopt};
}

TemplateView to_template_view(const TemplateRecord& record) {
  const BuildRecord& current = record.current_build();
  const BuildRecord& latest = record.builds.back();
  TemplateView view{.names = {record.id, record.is_public, record.names},
                    .team = shown_team(record.team),
                    .current = facts_of(current),
                    .build_status = current.status,
                    .build_count = record.build_count,
                    .spawn_count = record.spawn_count,
                    .is_default = record.is_hand_made,
                    .last_spawned_at = record.last_spawned_at,
                    .created_at = record.created_at,
                    .updated_at = record.updated_at,
                    .job_status = cubesandbox::job_status(latest.has_ended() ? current : latest),
                    .job_id = latest.id,
                    .last_error = latest.failure};
  if (const BuildRecord* by_default = record.tagged(default_tag))
    view.default_build = to_build_view(record, *by_default);
  return view;
}

Result<std::vector<std::string>> clean_tags(const std::vector<std::string>& given) {
  std::vector<std::string> tags;
  for (const std::string& text : given) {
    TRY_LET(tag, clean_tag(contains(text, ":") ? cut(text, ':').second : std::string_view(text)));
    if (std::ranges::count(tags, tag) == 0) tags.push_back(std::move(tag));
  }
  return tags;
}

Result<> check_build_size(const BuildRecord& build) {
  constexpr std::int64_t tebibyte = 1 << 20;
  if (build.size.cpu_count < 1 || build.size.cpu_count > 32)
    return fail(Code::invalid_argument, "a template has 1 to 32 CPUs");
  if (build.size.memory_mb < 128 || build.size.memory_mb > tebibyte) {
    return fail(Code::invalid_argument, "a template has from 128 MiB to 1 TiB of memory");
  }
  if (build.min_free_mb < 0 || build.min_free_mb > tebibyte) {
    return fail(Code::invalid_argument, "a template has up to 1 TiB of free disk");
  }
  return {};
}

}  // namespace envd::bridge
