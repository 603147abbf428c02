// The messages of rpc/spec/filesystem.proto that read, edit and search text.
#pragma once

#include "base/fields.hpp"

namespace envd::msg {

struct ReadLinesRequest {
  std::string path;
  std::int64_t start_line = 0;
  std::uint32_t limit = 0;
  std::uint32_t max_bytes = 0;
  void describe(Fields& f) {
    f.add(1, "path", path).add(2, "start_line", start_line).add(3, "limit", limit).add(4, "max_bytes", max_bytes);
  }
};

struct ReadLinesResponse {
  std::string path;
  std::string text;
  std::int64_t start_line = 0;
  std::int64_t total_lines = 0;
  std::int64_t next_line = 0;
  std::int64_t cut_offset = 0;
  void describe(Fields& f) {
    f.add(1, "path", path).add(2, "text", text).add(3, "start_line", start_line).add(4, "total_lines", total_lines);
    f.add(5, "next_line", next_line).add(6, "cut_offset", cut_offset);
  }
};

struct EditRequest {
  std::string path;
  std::string old_string;
  std::string new_string;
  bool replace_all = false;
  void describe(Fields& f) {
    f.add(1, "path", path).add(2, "old_string", old_string).add(3, "new_string", new_string);
    f.add(4, "replace_all", replace_all);
  }
};

struct EditResponse {
  std::string path;
  std::int64_t occurrences = 0;
  std::int64_t line = 0;
  void describe(Fields& f) { f.add(1, "path", path).add(2, "occurrences", occurrences).add(3, "line", line); }
};

struct GlobRequest {
  std::string pattern;
  std::string path;
  bool no_ignore = false;
  std::uint32_t offset = 0;
  std::uint32_t limit = 0;
  std::uint32_t max_bytes = 0;
  void describe(Fields& f) {
    f.add(1, "pattern", pattern).add(2, "path", path).add(3, "no_ignore", no_ignore).add(4, "offset", offset);
    f.add(5, "limit", limit).add(6, "max_bytes", max_bytes);
  }
};

struct GlobResponse {
  std::vector<std::string> paths;
  std::int64_t total = 0;
  std::uint32_t next_offset = 0;
  std::int64_t unreadable = 0;
  void describe(Fields& f) {
    f.add(1, "paths", paths).add(2, "total", total).add(3, "next_offset", next_offset).add(4, "unreadable", unreadable);
  }
};

enum class GrepOutput : std::int32_t { unspecified, lines, files, counts };
EnumType describe(GrepOutput);

struct GrepRequest {
  std::string pattern;
  std::string path;
  bool no_ignore = false;
  std::uint32_t offset = 0;
  std::uint32_t limit = 0;
  std::uint32_t max_bytes = 0;
  std::vector<std::string> globs;
  std::string type;
  GrepOutput output{};
  bool literal = false;
  bool ignore_case = false;
  bool multiline = false;
  bool only_matching = false;
  std::uint32_t before = 0;
  std::uint32_t after = 0;
  void describe(Fields& f) {
    f.add(1, "pattern", pattern).add(2, "path", path).add(3, "no_ignore", no_ignore).add(4, "offset", offset);
    f.add(5, "limit", limit).add(6, "max_bytes", max_bytes).add(7, "globs", globs).add(8, "type", type);
    f.add(9, "output", output).add(10, "literal", literal).add(11, "ignore_case", ignore_case);
    f.add(12, "multiline", multiline).add(13, "only_matching", only_matching);
    f.add(14, "before", before).add(15, "after", after);
  }
};

struct GrepLine {
  std::int64_t number = 0;
  std::string text;
  bool context = false;
  bool cut = false;
  void describe(Fields& f) {
    f.add(1, "number", number).add(2, "text", text).add(3, "context", context).add(4, "cut", cut);
  }
};

struct GrepFile {
  std::string path;
  std::int64_t count = 0;
  std::vector<GrepLine> lines;
  void describe(Fields& f) { f.add(1, "path", path).add(2, "count", count).add(3, "lines", lines); }
};

struct GrepResponse {
  std::vector<GrepFile> files;
  std::uint32_t next_offset = 0;
  std::int64_t unreadable = 0;
  std::int64_t searched = 0;
  void describe(Fields& f) {
    f.add(1, "files", files)
        .add(2, "next_offset", next_offset)
        .add(3, "unreadable", unreadable)
        .add(4, "searched", searched);
  }
};

}  // namespace envd::msg
