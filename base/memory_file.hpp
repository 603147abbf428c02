#pragma once

#include <string_view>

#include "base/fd.hpp"

namespace envd {

// A memfd holding `content`, at offset 0, for a child to read. Unlike a pipe, it never blocks the writer.
Result<Fd> memory_file(std::string_view content);

}  // namespace envd
