// Looks up the template that a call names, and converts it to API messages.
#pragma once

#include <string>
#include <vector>

#include "bridge/api/call.hpp"
#include "bridge/api/template_messages.hpp"

namespace envd::bridge {

// The templates built through the API, and the launcher's templates that they do not shadow.
Task<Result<std::vector<TemplateRecord>>> all_templates(Call& call);
// Finds a template by name or id. Any tag is ignored.
Task<Result<TemplateRecord>> find_template(Call& call, std::string reference);
// Like find_template, but fails unless the caller may modify the template.
Task<Result<TemplateRecord>> find_built_template(Call& call, std::string reference);
// Fails if the caller may use the template but does not own it.
Result<> check_owner(const Call& call, const TemplateRecord& record);
// Checks that the team's limits allow the build's guest and the template that it will produce.
Task<Result<>> check_team_has_room(Call& call, const BuildRecord& build);
// Also checks this node's capacity. Once the build has started, its record is counted instead of the reservation.
Task<Result<Admission::Reservation>> admit_build(Call& call, const BuildRecord& build);
Result<const BuildRecord*> find_build(const TemplateRecord& record, std::string_view build_id);

TemplateView to_template_view(const TemplateRecord& record);
BuildView to_build_view(const TemplateRecord& record, const BuildRecord& build);

// In lower case and without duplicates. A tag may be spelled NAME:TAG.
Result<std::vector<std::string>> clean_tags(const std::vector<std::string>& given);
Result<> check_build_size(const BuildRecord& build);

}  // namespace envd::bridge
