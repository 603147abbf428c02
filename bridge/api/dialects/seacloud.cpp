#include "bridge/api/dialects/seacloud.hpp"

#include "base/base64.hpp"
#include "base/text.hpp"
#include "bridge/proxy/routing.hpp"

namespace envd::bridge::seacloud {

std::string_view without_api_prefix(std::string_view path) {
  constexpr std::string_view prefix = "/api/v1/";
  return path.starts_with(prefix) ? path.substr(prefix.size() - 1) : path;
}

std::string gateway_url(const http::RequestHead& request, bool encrypted) {
  if (without_api_prefix(request.path()) == request.path()) return {};
  encrypted |= equals_ignoring_case(request.headers.get("X-Forwarded-Proto"), "https");
  return fmt::format("{}://{}", encrypted ? "https" : "http", request.headers.get("Host"));
}

void read_creation(JsonObject& body, SandboxRecord& record) {
  bool always_waits = true;
  body.read("waitReady", always_waits);
  body.read("autoPause", record.policy.auto_pause).read("autoResume", record.access.auto_resume);
}

std::string agent_url(std::string_view gateway, std::string_view sandbox_id) {
  return gateway.empty() ? "" : fmt::format("{}/{}-{}", gateway, agent_port, sandbox_id);
}

Result<std::size_t> page_offset(std::string_view token) {
  if (token.empty()) return std::size_t{0};
  const auto offset = parse_integer<std::size_t>(from_base64(token).value_or(""));
  if (!offset) return fail(Code::invalid_argument, "nextToken must be a count of items, in base64");
  return *offset;
}

}  // namespace envd::bridge::seacloud
