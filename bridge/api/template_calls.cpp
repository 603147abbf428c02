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

struct TagAssignment {
  std::string target;
  std::vector<std::string> tags;

  void describe(Fields& f) { f.required("target", target).add("tags", tags); }
};

struct TagRemoval {
  std::string name;
  std::vector<std::string> tags;

  void describe(Fields& f) { f.required("name", name).add("tags", tags); }
};

Task<Result<Reply>> page_of_templates(Call& call, Paging paging) {
  CO_TRY_LET(records, co_await all_templates(call));
  std::map<Place, const TemplateRecord*> ordered;
  for (const TemplateRecord& record : records) ordered[{record.created_at, record.id}] = &record;
  co_return page_of(ordered, paging, to_template_view);
}

// Whether any of `values` is in the comma-separated `filter`. An empty filter matches everything.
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
  TemplateView view = to_template_view(record);
  for (const BuildRecord& build : record.builds) view.builds.insert(view.builds.begin(), to_build_view(record, build));
  co_return json_reply(200, view);
}

Task<Result<Reply>> get_template_alias(Call& call) {
  CO_TRY_LET(record, co_await find_template(call, call.id));
  const Reference wanted = Reference::parse(call.id);
  if (wanted.has_tag ? !record.tagged(wanted.tag) : record.tags.empty()) co_return no_such_tag(wanted.name, wanted.tag);
  const TemplateAlias alias{record.id, record.is_public};
  co_return json_reply(200, alias);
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
  std::map<Place, const BuildRecord*> ordered;
  for (const BuildRecord& build : record.builds) ordered[{build.created_at, build.id}] = &build;
  const auto view = [&](const BuildRecord& build) { return to_build_view(record, build); };
  const auto is_wanted = [&](const BuildRecord& build) {
    return passes(call.query.get("statuses"), {std::string(name_of(build.status))}) &&
           passes(call.query.get("tags"), view(build).tags);
  };
  co_return page_of(ordered, paging, is_wanted, view);
}

Task<Result<Reply>> list_tags(Call& call) {
  CO_TRY_LET(record, co_await find_template(call, call.id));
  co_return json_reply(200, record.listed_tags());
}

Task<Result<Reply>> assign_tags(Call& call) {
  CO_TRY_LET(body, read_body<TagAssignment>(call));
  CO_TRY_LET(tags, clean_tags(body.tags));
  if (tags.empty()) co_return fail(Code::invalid_argument, "tags is required");
  CO_TRY_LET(found, co_await find_built_template(call, body.target));
  const Reference source = Reference::parse(body.target);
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
  const TaggedBuild tagged{build_id, tags};
  co_return json_reply(201, tagged);
}

Task<Result<Reply>> remove_tags(Call& call) {
  CO_TRY_LET(body, read_body<TagRemoval>(call));
  CO_TRY_LET(tags, clean_tags(body.tags));
  if (std::ranges::count(tags, default_tag) > 0)
    co_return fail(Code::invalid_argument, "tags cannot have 'default'; delete the template");
  CO_TRY_LET(found, co_await find_built_template(call, body.name));
  const Catalog::Edit edit = [&](TemplateRecord& record) -> Result<> {
    for (const std::string& tag : tags) record.tags.erase(tag);
    return {};
  };
  CO_TRY(co_await call.services.catalog.change(found.id, edit));
  co_await call.services.builds.sweep();
  co_return Reply(204);
}

}  // namespace envd::bridge
