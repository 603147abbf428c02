// Finding the template that a call names, and showing it.
#pragma once

#include <string>
#include <vector>

#include "bridge/api/call.hpp"
#include "bridge/api/template_messages.hpp"

namespace envd::bridge {

// Those that the API has built, and those of the launcher that these do not hide.
Task<Result<std::vector<TemplateRecord>>> all_templates(Call& call);
// By its name or id. Any tag is ignored.
Task<Result<TemplateRecord>> find_template(Call& call, std::string reference);
// The same, for a call that changes it.
Task<Result<TemplateRecord>> find_built_template(Call& call, std::string reference);
// Fails for a template that the caller may only use.
Result<> check_owner(const Call& call, const TemplateRecord& record);
// Whether the caller's team has room for the build's guest and for what it will leave.
Task<Result<>> check_team_has_room(Call& call, const BuildRecord& build);
// The same, and whether this node has. Once the build has started, its record counts in the reservation's place.
Task<Result<Admission::Reservation>> admit_build(Call& call, const BuildRecord& build);
Result<const BuildRecord*> find_build(const TemplateRecord& record, std::string_view build_id);

TemplateView to_template_view(const TemplateRecord& record);
BuildView to_build_view(const TemplateRecord& record, const BuildRecord& build);

}  // namespace envd::bridge
