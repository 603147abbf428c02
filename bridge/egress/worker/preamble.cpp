#include "bridge/egress/worker/preamble.hpp"

#include "base/text.hpp"
#include "bridge/egress/worker/big_endian.hpp"
#include "rpc/http/parser.hpp"

namespace envd::egress {
namespace {

constexpr char handshake_record = 22;
constexpr std::uint32_t client_hello = 1;
constexpr std::uint32_t server_name_extension = 0;
constexpr std::uint32_t host_name = 0;

Preamble read_client_hello(std::string_view body) {
  BigEndianReader hello(body);
  hello.bytes(2 + 32);  // version and random
  hello.field(1);       // session
  hello.field(2);       // cipher suites
  hello.field(1);       // compression methods
  BigEndianReader extensions(hello.at_end() ? "" : hello.field(2));
  Preamble preamble{.is_tls = true};
  while (!extensions.at_end()) {
    const std::uint32_t type = extensions.number(2);
    BigEndianReader extension(extensions.field(2));
    if (type != server_name_extension) continue;
    // Reject several names, since the server might use one that the policy did not check.
    BigEndianReader names(extension.field(2));
    if (!preamble.name.empty() || names.number(1) != host_name) return {};
    preamble.name = names.field(2);
    if (preamble.name.empty() || !names.at_end() || !extension.at_end()) return {};
  }
  return hello.overran() || !hello.at_end() || extensions.overran() ? Preamble() : preamble;
}

// A ClientHello may be spread over any number of records.
std::optional<Preamble> read_tls(std::string_view bytes) {
  std::string handshake;
  for (BigEndianReader records(bytes); !records.at_end();) {
    if (records.number(1) != handshake_record) return Preamble();
    records.bytes(2);  // version
    handshake += records.field(2);
    BigEndianReader message(handshake);
    if (!handshake.empty() && message.number(1) != client_hello) return Preamble();
    const std::string_view body = message.field(3);
    if (!message.overran()) return read_client_hello(body);
  }
  return std::nullopt;
}

std::optional<Preamble> read_http(std::string_view bytes) {
  if (to_lower(bytes[0]) < 'a' || to_lower(bytes[0]) > 'z') return Preamble();
  http::Parser parser(http::Parser::Side::request, largest_preamble);
  const std::string_view first_line = cut(bytes, '\n').first;
  // Decide on the first line if possible: the parser needs a whole head, and a non-HTTP client may stop after one line.
  if (first_line.size() < bytes.size() && !contains(first_line, " HTTP/1.")) return Preamble();
  const Result<bool> is_whole = parser.feed_head(bytes);
  if (!is_whole) return Preamble();
  if (!*is_whole) return std::nullopt;
  const http::RequestHead head = parser.take_request();
  return Preamble{.is_http = true, .name = std::string(without_port(only_host(head.headers)))};
}

}  // namespace

std::optional<Preamble> read_preamble(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  std::optional<Preamble> preamble = bytes[0] == handshake_record ? read_tls(bytes) : read_http(bytes);
  if (!preamble && bytes.size() >= largest_preamble) preamble.emplace();
  return preamble;
}

std::string_view only_host(const http::Headers& headers) {
  return headers.count("Host") == 1 ? headers.get("Host") : "";
}

}  // namespace envd::egress
