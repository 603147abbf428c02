#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "search/page.hpp"
#include "search/regex.hpp"
#include "search/source_walk.hpp"

namespace envd::search {

struct GrepQuery {
  // An entry of the page is a matching line, or else a file.
  enum class Output { lines, files, counts };

  std::string pattern;
  RegexOptions regex;
  std::string path;  // a file is searched whatever the scope says
  Scope scope;
  Output output = Output::lines;
  bool wants_only_matches = false;
  std::int64_t lines_before = 0;
  std::int64_t lines_after = 0;
  Page page;
};

struct GrepLine {
  std::int64_t number = 0;
  std::string text;
  bool is_context = false;
  bool is_cut = false;
};

struct GrepFile {
  std::string path;
  std::int64_t count = 0;  // for Output::counts
  std::vector<GrepLine> lines;
};

struct GrepResult {
  std::vector<GrepFile> files;
  std::int64_t entries = 0;
  bool has_more = false;
  std::int64_t searched = 0;
  std::int64_t unreadable = 0;  // files and directories, but not binary files
};

// Uses several threads, but results are still in walk order, so that pagination is stable.
Result<GrepResult> grep(const fs::Caller& caller, const GrepQuery& query, const fs::Cancelled& cancelled);

}  // namespace envd::search
