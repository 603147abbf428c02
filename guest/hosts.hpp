#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::guest {

// Returns the text of a hosts file with `name` mapped to `address` only. Other names and comments stay.
std::string with_host(std::string_view hosts, std::string_view name, std::string_view address);

// Applies `with_host` to /etc/hosts. Blocks.
Result<> set_host(std::string_view name, std::string_view address);

bool is_hostname(std::string_view name);
std::string hostname();
// The name also goes into /etc/hosts, since sudo, Java and others look it up. The old one stays there, for programs
// that remember it.
Result<> rename_machine(std::string_view name);

}  // namespace envd::guest
