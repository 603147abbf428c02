// Applies the policy to one request on an intercepted connection. Pure functions.
#pragma once

#include <optional>
#include <string>

#include "base/fields.hpp"
#include "bridge/egress/policy/decide.hpp"

namespace envd::egress {

struct HttpRequest {
  std::string method;
  std::string path;  // as it was sent, with no query
  std::string host;  // the Host header; empty unless there is exactly one
  void describe(Fields& f) { f.bytes(1, "method", method).bytes(2, "path", path).bytes(3, "host", host); }
};

struct RequestVerdict {
  bool allow = false;
  std::string rule;
  std::string reason;  // set for a refusal
  bool is_audited = true;
  Transform transform;
};

RequestVerdict decide_request(const Policy& policy, const Flow& flow, const HttpRequest& request);

std::string header_value(const Injection& injection);

// Percent-decodes the path and collapses slashes. Returns nullopt if servers disagree on its meaning, as they do for
// "/a/../b" or "/a%2Fb".
std::optional<std::string> normalize_path(std::string_view path);

}  // namespace envd::egress
