#include "rpc/http/lenient_head.hpp"

#include "base/text.hpp"

namespace envd::http {
namespace {

constexpr std::string_view bare_status = "HTTP/1.1 200";

// These headers are not repaired: recipients disagree on whether a malformed one counts, and so on where the body ends.
bool frames_body(std::string_view name) {
  return equals_ignoring_case(name, "Content-Length") || equals_ignoring_case(name, "Transfer-Encoding");
}

}  // namespace

void append_repaired_line(std::string& head, std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  const std::size_t colon = line.find(':');
  if (head.empty()) {
    head.append(line).append(line.size() == bare_status.size() ? " " : "");
  } else if (colon == std::string_view::npos || line.starts_with(' ') || line.starts_with('\t')) {
    head.append(line);
  } else {
    std::string_view name = line.substr(0, colon);
    name = name.substr(0, name.find_last_not_of(" \t") + 1);
    head.append(frames_body(name) ? line.substr(0, colon) : name).append(line.substr(colon));
  }
  head.append("\r\n");
}

}  // namespace envd::http
