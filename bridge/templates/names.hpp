// How callers name templates: [namespace/]name[:tag]. Letter case and surrounding spaces do not matter.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::bridge {

struct Reference {
  static Reference parse(std::string_view text);

  std::string name;  // or a template's id
  std::string tag;   // `default` if none is given
  bool has_tag = false;
};

// These validate a new template name or tag.
Result<> check_template_name(std::string_view name);
Result<std::string> clean_tag(std::string_view text);

}  // namespace envd::bridge
