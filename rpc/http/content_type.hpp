#pragma once

#include <string_view>

namespace envd::http {

// By the name's extension, or else by how the content starts. Content is never sniffed as HTML.
std::string_view guess_content_type(std::string_view file_name, std::string_view start);

}  // namespace envd::http
