#include "agent/dialects/seacloud.hpp"

#include <unistd.h>

namespace envd::agent::seacloud {

bool is_client(const http::RequestHead& request) {
  return request.headers.get("User-Agent").starts_with("seacloudai-sandbox-");
}

std::string command_id(const Call& call, const process::Command& command) {
  return is_client(call.exchange.request()) ? std::to_string(command.pid()) : "";
}

std::string_view implied_user(const Call& call) {
  const http::RequestHead& request = call.exchange.request();
  if (!is_client(request) || ::geteuid() != 0) return "";
  // A client with the token could ask for root anyway. One with only a signature, or on the code port, could not.
  return call.agent.sandbox.token.matches(request.headers.get("X-Access-Token")) ? "root" : "";
}

bool answer_empty_listing(Call& call) {
  if (!is_client(call.exchange.request())) return false;
  call.exchange.respond_json(200, R"({"entries":[]})");
  return true;
}

}  // namespace envd::agent::seacloud
