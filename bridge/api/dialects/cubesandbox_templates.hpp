// CubeSandbox's templates: one call makes one from an image, whose own command is the start command.
#pragma once

#include "base/json_writer.hpp"
#include "bridge/templates/record.hpp"

namespace envd::bridge::cubesandbox {

// Members that its SDKs read beside E2B's.
void write_template_status(JsonWriter& json, const TemplateRecord& record);
void write_build_status(JsonWriter& json, const BuildRecord& build);

}  // namespace envd::bridge::cubesandbox
