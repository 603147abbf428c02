// /templates: lists, tags and deletion.
#include <limits>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/paging.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/templates.hpp"
#include "bridge/templates/names.hpp"

namespace envd::bridge {
namespace {

void write_listed_template(JsonWriter& json, const TemplateRecord& record) {
  write_template(json.begin_object(), record);
  json.end_object();
}

Task<Result<Reply>> page_of_templates(Call& call, Paging paging) {
  CO_TRY_LET(records, co_await all_templates(call));
  std::map<Place, const TemplateRecord*> ordered;
  for (const TemplateRecord& record : records) ordered[{record.created_at, record.id}] = &record;
  co_return page_of(ordered, paging, write_listed_template);
}

// A filter is a list with commas. An empty one passes everything.
bool passes(std::string_view filter, const std::vector<std::string>& values) {
  const std::string wanted = to_lower(filter);
  return filter.empty() || std::ranges::find_first_of(values, split(wanted, ',')) != values.end();
}

Error no_such_tag(std::string_view name, std::string_view tag) {
  return fail(Code::not_found, "template '{}' has no ready build with the tag '{}'", excerpt(name), excerpt(tag));
}

}  // namespace

Task<Result<Reply>> list_templates(Call& call) {
  CO_TRY_LET(paging, read_paging(call));
  co_return co_await page_of_templates(call, paging);
}

Task<Result<Reply>> list_all_templates(Call& call) {
  return page_of_templates(call, {.limit = std::numeric_limits<std::size_t>::max()});
}

Task<Result<Reply>> get_template(Call& call) {
  CO_TRY_LET(record, co_await find_template(call, call.id));
  Reply reply(200);
  JsonWriter json(reply.body);
  write_template(json.begin_object(), record);
  json.key("builds").begin_array();
  for (auto build = record.builds.rbegin(); build != record.builds.rend(); ++build) {
    write_build(json, with_tags(record, *build));
  }
  json.end_array().end_object();
  co_return std::move(reply);
}

Task<Result<Reply>> get_template_alias(Call& call) {
  CO_TRY_LET(record, co_await find_template(call, call.id));
  const Reference wanted = Reference::parse(call.id);
  if (wanted.has_tag ? !record.tagged(wanted.tag) : record.tags.empty()) co_return no_such_tag(wanted.name, wanted.tag);
  Reply reply(200);
  JsonWriter(reply.body).begin_object().member("templateID", record.id).member("public", record.is_public).end_object();
  co_return std::move(reply);
}

Task<Result<Reply>> update_template(Call& call) {
  std::optional<bool> is_public;
  CO_TRY(finish(call.body.read("public", is_public)));
  CO_TRY_LET(found, co_await find_built_template(call, call.id));
  const Catalog::Edit edit = [&](TemplateRecord& record) -> Result<> {
    record.is_public = is_public.value_or(record.is_public);
    return {};
  };
  CO_TRY(co_await call.services.catalog.change(found.id, edit));
  co_return co_await get_template(call);
}

// Snapshots share this route.
Task<Result<Reply>> delete_template(Call& call) {
  if (const Result<std::string> id = call.services.snapshots.id_of(call.id, call.team.name)) {
    CO_TRY(co_await call.services.snapshots.remove(*id));
    co_return Reply(204);
  }
  CO_TRY_LET(record, co_await find_built_template(call, call.id));
  if (Reference::parse(call.id).has_tag) {
    co_return fail(Code::invalid_argument, "this deletes every build of a template, so name no tag; or remove the tag");
  }
  CO_TRY(co_await call.services.builds.remove(record.id));
  co_return Reply(204);
}

Task<Result<Reply>> list_builds(Call& call) {
  CO_TRY_LET(paging, read_paging(call));
  CO_TRY_LET(record, co_await find_template(call, call.id));
  std::vector<TaggedBuild> builds;
  builds.reserve(record.builds.size());
  std::map<Place, const TaggedBuild*> ordered;
  for (const BuildRecord& build : record.builds) {
    const TaggedBuild& tagged = builds.emplace_back(with_tags(record, build));
    if (passes(call.query.get("statuses"), {std::string(name_of(build.status))}) &&
        passes(call.query.get("tags"), tagged.tags)) {
      ordered[{build.created_at, build.id}] = &tagged;
    }
  }
  co_return page_of(ordered, paging, write_build);
}

Task<Result<Reply>> list_tags(Call& call) {
  CO_TRY_LET(record, co_await find_template(call, call.id));
  Reply reply(200);
  JsonWriter json(reply.body);
  json.begin_array();
  for (const auto& [name, tag] : record.tags) {
    json.begin_object().member("tag", name).member("buildID", tag.build_id);
    write_time(json, "createdAt", tag.created_at).end_object();
  }
  json.end_array();
  co_return std::move(reply);
}

Task<Result<Reply>> assign_tags(Call& call) {
  std::string target;
  CO_TRY_LET(tags, read_tags(call.body.require("target", target)));
  if (tags.empty()) call.body.reject("tags", "is required");
  CO_TRY(finish(call.body));
  CO_TRY_LET(found, co_await find_built_template(call, target));
  const Reference source = Reference::parse(target);
  std::string build_id;
  const Catalog::Edit edit = [&](TemplateRecord& record) -> Result<> {
    const BuildRecord* build = record.tagged(source.tag);
    if (!build) return no_such_tag(source.name, source.tag);
    build_id = build->id;
    for (const std::string& tag : tags) record.tags[tag] = {build_id, Timestamp::now()};
    return {};
  };
  CO_TRY(co_await call.services.catalog.change(found.id, edit));
  co_await call.services.builds.sweep();
  Reply reply(201);
  JsonWriter json(reply.body);
  write_strings(json.begin_object().member("buildID", build_id), "tags", tags);
  json.end_object();
  co_return std::move(reply);
}

Task<Result<Reply>> remove_tags(Call& call) {
  std::string name;
  CO_TRY_LET(tags, read_tags(call.body.require("name", name)));
  if (std::ranges::count(tags, default_tag) > 0) call.body.reject("tags", "cannot have 'default'; delete the template");
  CO_TRY(finish(call.body));
  CO_TRY_LET(found, co_await find_built_template(call, name));
  const Catalog::Edit edit = [&](TemplateRecord& record) -> Result<> {
    for (const std::string& tag : tags) record.tags.erase(tag);
    return {};
  };
  CO_TRY(co_await call.services.catalog.change(found.id, edit));
  co_await call.services.builds.sweep();
  co_return Reply(204);
}

}  // namespace envd::bridge
