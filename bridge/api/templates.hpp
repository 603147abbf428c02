// Finding the template that a call names, and showing it. One object has the fields of every SDK's model.
#pragma once

#include <string>
#include <vector>

#include "bridge/api/call.hpp"

namespace envd::bridge {

// Those that the API has built, and those of the launcher that these do not hide.
Task<Result<std::vector<TemplateRecord>>> all_templates(Call& call);
// By its name or id. Any tag is ignored.
Task<Result<TemplateRecord>> find_template(Call& call, std::string reference);
// The same, for a call that changes it.
Task<Result<TemplateRecord>> find_built_template(Call& call, std::string reference);
// Fails for a template that the caller may only use.
Result<> check_owner(const Call& call, const TemplateRecord& record);
// Whether the caller's team has room for the build's guest and for what it will leave. It reserves nothing.
Task<Result<>> admit_build(Call& call, const BuildRecord& build);
Result<const BuildRecord*> find_build(const TemplateRecord& record, std::string_view build_id);

// These write members of an open object.
void write_names(JsonWriter& json, const TemplateRecord& record);
void write_template(JsonWriter& json, const TemplateRecord& record);

struct TaggedBuild {
  const BuildRecord* build;
  std::vector<std::string> tags;
};
TaggedBuild with_tags(const TemplateRecord& record, const BuildRecord& build);
void write_build(JsonWriter& json, const TaggedBuild& tagged);

}  // namespace envd::bridge
