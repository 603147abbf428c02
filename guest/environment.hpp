// The variables that an image gives to every command, as a Dockerfile's ENV does.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace envd::guest {

// NAME=VALUE lines. Values are literal, except in NAME:base64=VALUE. Later lines win, and a line that starts with # is
// a comment. Any other line is skipped with a warning.
std::map<std::string, std::string> parse_environment_file(std::string_view text);
// Those of /etc/envd/environment, which need not exist.
std::map<std::string, std::string> image_environment();

}  // namespace envd::guest
