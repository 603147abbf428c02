#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fs/text_file.hpp"
#include "search/page.hpp"

namespace envd::search {

struct GlobQuery {
  std::string pattern;  // a GlobPattern, with braces; it may start with "/", "~/" or "../"
  std::string path;
  bool follows_gitignore = true;
  Page page;
};

struct GlobResult {
  std::vector<std::string> paths;  // absolute; a directory's ends in a slash
  std::int64_t total = 0;
  std::int64_t unreadable = 0;
};

Result<GlobResult> glob(const fs::Caller& caller, const GlobQuery& query, const fs::Cancelled& cancelled);

}  // namespace envd::search
