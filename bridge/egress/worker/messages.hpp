// Messages between the bridge and a sandbox's worker. Each job has its own channel, on which the two sides alternate;
// either ends the job by closing it.
//
//   query        Job → question → Resolution → answer
//   queries      Job → (question → Resolution)...
//   connection   Job → [preamble] → Plan → Upstream
//   intercepted  Job → preamble → Plan → (request → Ruling → [wants_upstream → Upstream])...
//
// The bridge trusts a worker no more than it trusts the guest.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "bridge/egress/policy/requests.hpp"

namespace envd::egress {

// Sent with the descriptor of the job's channel and, unless the job is a single DNS query, of a tunnel from the guest.
struct Job {
  std::string input;    // the query, or what has been read from the tunnel already
  bool is_dns = false;  // the tunnel carries DNS
  bool inspect = false;
  void describe(Fields& f) { f.bytes(1, "input", input).add(2, "is_dns", is_dns).add(3, "inspect", inspect); }
};

struct Question {
  std::string name;
  std::uint32_t type = 0;
  void describe(Fields& f) { f.bytes(1, "name", name).add(2, "type", type); }
};

struct Resolution {
  std::uint32_t code = 0;  // the DNS RCODE
  std::vector<std::uint32_t> addresses;
  std::uint32_t ttl = 0;
  std::string message;  // a resolver's whole answer, for a type other than A
  void describe(Fields& f) {
    f.add(1, "code", code).add(2, "addresses", addresses).add(3, "ttl", ttl).bytes(4, "message", message);
  }
};

// The protocol and host name found in a connection's first bytes.
struct Preamble {
  bool is_tls = false;
  bool is_http = false;
  std::string name;  // as it was sent
  void describe(Fields& f) { f.add(1, "is_tls", is_tls).add(2, "is_http", is_http).bytes(3, "name", name); }
};

struct Plan {
  bool intercept = false;
  std::string host;
  std::string identity;  // a PEM key and certificate for `host`, when intercepting TLS
  void describe(Fields& f) { f.add(1, "intercept", intercept).add(2, "host", host).add(3, "identity", identity); }
};

// The sandbox's own SOCKS proxy. It is as untrusted as the guest, so the worker talks to it, and not the bridge.
struct SocksHop {
  std::string host;  // the target of the CONNECT
  std::uint32_t port = 0;
  std::string username;
  std::string password;
  std::string tls_name;  // empty for no TLS
  std::string ca_certificate;
  void describe(Fields& f) {
    f.add(1, "host", host).add(2, "port", port).add(3, "username", username).add(4, "password", password);
    f.add(5, "tls_name", tls_name).add(6, "ca_certificate", ca_certificate);
  }
};

// Why a connection or a request was refused or failed.
struct Problem {
  std::string rule;
  std::string reason;
  std::int32_t status = 0;  // for the guest, if it speaks HTTP
  void describe(Fields& f) { f.add(1, "rule", rule).add(2, "reason", reason).add(3, "status", status); }
};

// Sent with the descriptor of a connected socket, unless `problem` is set.
struct Upstream {
  std::optional<Problem> problem;
  std::string input;  // bytes already read from the socket
  std::optional<SocksHop> socks;
  void describe(Fields& f) { f.add(1, "problem", problem).bytes(2, "input", input).add(3, "socks", socks); }
};

// A header, JSON member or form field to set.
struct Setting {
  std::string name;
  std::string value;
  std::string only_if;  // apply only if the guest sent this value; empty for always
  void describe(Fields& f) { f.add(1, "name", name).add(2, "value", value).add(3, "only_if", only_if); }
};

struct Ruling {
  std::optional<Problem> problem;
  std::vector<Setting> headers;
  std::vector<Setting> json;
  std::vector<Setting> form;
  std::vector<std::string> secrets;  // to redact from response headers
  void describe(Fields& f) {
    f.add(1, "problem", problem).add(2, "headers", headers).add(3, "json", json).add(4, "form", form);
    f.add(5, "secrets", secrets);
  }
};

// Every message from a worker. Only one member is set at a time.
struct Report {
  std::optional<Question> question;
  std::string answer;
  std::optional<Preamble> preamble;
  std::optional<HttpRequest> request;
  bool wants_upstream = false;
  std::optional<Problem> problem;
  bool was_reset = false;
  void describe(Fields& f) {
    f.add(1, "question", question).bytes(2, "answer", answer).add(3, "preamble", preamble).add(4, "request", request);
    f.add(5, "wants_upstream", wants_upstream).add(6, "problem", problem).add(7, "was_reset", was_reset);
  }
};

}  // namespace envd::egress
