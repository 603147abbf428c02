#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::guest {

// The text of a hosts file in which `name` stands for `address` alone. Other names and comments stay.
std::string with_host(std::string_view hosts, std::string_view name, std::string_view address);

// Does that to /etc/hosts. Blocks.
Result<> set_host(std::string_view name, std::string_view address);

bool is_hostname(std::string_view name);
std::string hostname();
// The name also goes into /etc/hosts, since sudo, Java and others look it up. The old one stays there, for programs
// that remember it.
Result<> rename_machine(std::string_view name);

}  // namespace envd::guest
