#include "cli/grep_text.hpp"

#include <fmt/core.h>

#include "base/utf8.hpp"

namespace envd::cli {

std::vector<std::string> grep_lines(const msg::GrepRequest& request, const msg::GrepResponse& response,
                                    bool has_numbers) {
  const bool has_context = request.before + request.after > 0 && !request.only_matching;
  std::vector<std::string> printed;
  for (const msg::GrepFile& file : response.files) {
    const std::string path = printable(file.path);
    if (request.output == msg::GrepOutput::files) printed.push_back(path);
    if (request.output == msg::GrepOutput::counts) printed.push_back(fmt::format("{}:{}", path, file.count));
    std::int64_t previous = -1;
    for (const msg::GrepLine& line : file.lines) {
      if (has_context && !printed.empty() && line.number - 1 != previous) printed.emplace_back("--");
      previous = line.number;
      const char mark = line.context ? '-' : ':';
      const std::string number = has_numbers ? fmt::format("{}{}", line.number, mark) : "";
      printed.push_back(fmt::format("{}{}{}{}{}", path, mark, number, line.text, line.cut ? " [cut]" : ""));
    }
  }
  return printed;
}

}  // namespace envd::cli
