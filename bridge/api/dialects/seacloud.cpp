#include "bridge/api/dialects/seacloud.hpp"

#include "base/base64.hpp"
#include "base/text.hpp"
#include "bridge/proxy/routing.hpp"

namespace envd::bridge::seacloud {
namespace {

struct Lifecycle {
  bool auto_resume = false;
  bool waits_until_ready = true;  // ignored: a create always waits

  void describe(Fields& f) { f.add("autoResume", auto_resume).add("waitReady", waits_until_ready); }
};

}  // namespace

std::string_view without_api_prefix(std::string_view path) {
  constexpr std::string_view prefix = "/api/v1/";
  return path.starts_with(prefix) ? path.substr(prefix.size() - 1) : path;
}

std::string gateway_url(const http::RequestHead& request, bool encrypted) {
  if (without_api_prefix(request.path()) == request.path()) return {};
  encrypted |= equals_ignoring_case(request.headers.get("X-Forwarded-Proto"), "https");
  return fmt::format("{}://{}", encrypted ? "https" : "http", request.headers.get("Host"));
}

void read_lifecycle(JsonObject& body, SandboxRecord& record) {
  Lifecycle given;
  body.read(given);
  record.access.auto_resume = given.auto_resume;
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
