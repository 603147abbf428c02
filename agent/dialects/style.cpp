#include "agent/dialects/style.hpp"

#include "agent/dialects/seacloud.hpp"

namespace envd::agent {
namespace {

// E2B's Python SDK before July 2025 rejects any field that it does not know.
bool is_newer_than_legacy_python(std::string_view message, std::uint32_t number) {
  return (message == "EntryInfo" && number > 3) || (message == "FilesystemEvent" && number > 2);
}

}  // namespace

Style style_for(http::Exchange& exchange) {
  const http::RequestHead& request = exchange.request();
  if (seacloud::is_client(request)) return seacloud::style;
  Style style{.extensions = request.headers.get("X-Envd-Extensions") == "1"};
  if (request.headers.get("User-Agent") == "connect-python" && request.target.starts_with("/filesystem.")) {
    style.omits = is_newer_than_legacy_python;
    exchange.response_headers().set("X-E2B-Legacy-SDK", "true");
  }
  return style;
}

}  // namespace envd::agent
