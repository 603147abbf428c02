// The `rules` of a `network` object, in E2B's form and in CubeSandbox's. An unknown field in a rule is an error, since
// a misspelt condition would otherwise widen it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rpc/json_object.hpp"

namespace envd::egress {

// Replaces a literal value when a policy is shown.
inline constexpr std::string_view redacted = "[redacted]";

// What is set in a request on its way out. Values may hold placeholders.
struct Transform {
  StringMap headers;
  StringMap json;  // JSON text, by JSON Pointer
  StringMap form;
  std::vector<std::string> secrets;  // secrets known to be inside those values
};

using Transforms = std::map<std::string, Transform, std::less<>>;  // by host pattern

// E2B's rule for one host.
struct HostRule {
  struct Body {
    std::string json;  // an object of any values
    std::optional<StringMap> form;

    void describe(Fields& f) { f.raw("json", json).add("form", form).closed_unless_empty(); }
  };
  struct Changes {
    StringMap headers;
    std::optional<Body> body;

    void describe(Fields& f) { f.add("headers", headers).add("body", body).closed_unless_empty(); }
  };

  Changes changes;

  void describe(Fields& f) { f.add("transform", changes).closed_unless_empty(); }
};

struct Injection {
  std::string header;
  std::optional<std::string> secret;  // unset only where a policy is shown
  std::string format;

  bool operator==(const Injection&) const = default;
  void describe(Fields& f) {
    f.required("header", header)
        .required("secret", secret)
        .sparse("format", format)
        .closed_unless_empty()
        .validated(*this);
  }
  void validate(JsonObject& source);
};

// CubeSandbox's rule.
struct RequestRule {
  // An empty field matches anything.
  struct Match {
    std::string sni;
    std::string host;
    std::vector<std::string> methods;
    std::string path;
    std::string scheme;
    std::int64_t port = 0;

    bool operator==(const Match&) const = default;
    void describe(Fields& f) {
      f.sparse("sni", sni).sparse("host", host).sparse("method", methods).sparse("path", path);
      f.sparse("scheme", scheme).sparse("port", port).closed_unless_empty().validated(*this);
    }
    void validate(JsonObject& source);
  };
  struct Action {
    bool allow = false;
    std::string audit;
    std::vector<Injection> injections;

    bool operator==(const Action&) const = default;
    void describe(Fields& f) {
      f.required("allow", allow)
          .sparse("audit", audit)
          .sparse("inject", injections)
          .closed_unless_empty()
          .validated(*this);
    }
    void validate(JsonObject& source);
  };

  std::string name;
  Match match;
  Action action;

  bool operator==(const RequestRule&) const = default;
  void describe(Fields& f) {
    f.add("name", name).add("match", match).required("action", action).closed_unless_empty().validated(*this);
  }
  void validate(JsonObject& source) const;
};

// These two record their errors in `network`. The first reads `rules` that are an object, and the second an array.
Transforms read_transforms(JsonObject& network);
std::vector<RequestRule> read_request_rules(JsonObject& network);

}  // namespace envd::egress
