#include "rpc/http/cors.hpp"

namespace envd::http {

bool answer_preflight(Exchange& exchange) {
  const Headers& asked = exchange.request().headers;
  const std::string_view method = asked.get("Access-Control-Request-Method");
  if (exchange.request().method != "OPTIONS" || method.empty()) return false;
  Headers& answer = exchange.response_headers();
  answer.set("Vary", "Origin, Access-Control-Request-Method, Access-Control-Request-Headers");
  for (const std::string_view allowed : {"HEAD", "GET", "POST", "PUT", "PATCH", "DELETE"}) {
    if (method != allowed) continue;
    answer.set("Access-Control-Allow-Origin", "*");
    answer.set("Access-Control-Allow-Methods", method);
    answer.set("Access-Control-Max-Age", "7200");
    if (const std::string headers = asked.joined("Access-Control-Request-Headers"); !headers.empty())
      answer.set("Access-Control-Allow-Headers", headers);
  }
  exchange.respond(204);
  return true;
}

void allow_any_origin(Exchange& exchange) {
  if (!exchange.request().headers.find("Origin")) return;
  exchange.response_headers().set("Access-Control-Allow-Origin", "*");
  exchange.response_headers().set(
      "Access-Control-Expose-Headers",
      "Grpc-Status, Grpc-Message, Grpc-Status-Details-Bin, Location, Cache-Control, X-Content-Type-Options, "
      "Content-Encoding, Connect-Content-Encoding, Content-Disposition, Content-Range, Accept-Ranges, X-Next-Token, "
      "Should-Retry");
}

}  // namespace envd::http
