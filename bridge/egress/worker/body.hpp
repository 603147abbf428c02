// Sets members of a JSON body and fields of a form. No I/O. Errors never quote a body or a value.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "bridge/egress/worker/messages.hpp"

namespace envd::egress {

// Each setting has a JSON Pointer and JSON text. Objects that are missing on the way are made, and "-" appends to an
// array. Other members keep their order, and numbers their digits.
Result<std::string> set_json_members(std::string_view body, std::span<const Setting> settings);

// Other fields keep their order and their bytes.
Result<std::string> set_form_fields(std::string_view body, std::span<const Setting> settings);

}  // namespace envd::egress
