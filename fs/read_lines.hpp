#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "fs/text_file.hpp"

namespace envd::fs {

struct LineRange {
  std::int64_t first = 1;
  std::int64_t max_lines = 0;
  std::size_t max_bytes = 0;
};

struct Lines {
  std::string path;
  std::string text;  // with no BOM, and LF for CRLF
  std::int64_t count = 0;
  std::int64_t total = 0;
  // Only a first line that is longer than `max_bytes` is truncated. This is then the file offset of the rest.
  std::int64_t cut_offset = 0;
};

// Reads the whole file to count its lines, but keeps only the requested ones in memory.
Result<Lines> read_lines(const Caller& caller, std::string_view path, LineRange range, const Cancelled& cancelled);

}  // namespace envd::fs
