#pragma once

#include <string_view>

#include "base/fd.hpp"

namespace envd {

// A nameless file for a child to read from its start. Unlike a pipe, it never holds up the writer.
Result<Fd> memory_file(std::string_view content);

}  // namespace envd
