// How a guest's outbound traffic reaches the host, which always does the dialling.
//
// The host holds one stream open, on which the agent announces each connection and DNS query that it has captured.
// The host answers a query on the same stream. It refuses a connection there too, or takes it by opening a tunnel.
// Both directions are Connect frames, each with one EgressMessage in protobuf.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/stream.hpp"
#include "rpc/connect/frame.hpp"

namespace envd {

inline constexpr std::string_view egress_protocol = "envd-egress";

// 192.0.0.1, which the guest's resolv.conf names. It is from a block that no network routes.
inline constexpr std::uint32_t egress_resolver = 0xC0000001;
inline constexpr std::uint16_t dns_port = 53;
inline constexpr std::size_t largest_dns_datagram = 1232;

// The body of POST /egress.
struct EgressSetup {
  std::string ca_certificate;
  std::optional<std::string> roots;  // root certificates, for a guest that has none
  void describe(Fields& f) { f.add(1, "caCertificate", ca_certificate).add(2, "roots", roots); }
};

struct EgressReadiness {
  bool needs_roots = false;  // nothing is installed until `roots` is sent
  bool has_network_device = true;
  void describe(Fields& f) { f.add(1, "needsRoots", needs_roots).add(2, "hasNetworkDevice", has_network_device); }
};

// From the agent, a query if it has `dns`, and otherwise a connection. From the host, an answer if it has `dns`, and
// otherwise a refusal; one with no id is a keep-alive probe.
struct EgressMessage {
  std::int64_t id = 0;
  std::uint32_t address = 0;  // IPv4, as a number
  std::uint32_t port = 0;
  std::string dns;
  void describe(Fields& f) { f.add(1, "id", id).add(2, "address", address).add(3, "port", port).bytes(4, "dns", dns); }
};

inline std::string to_frame(const EgressMessage& message) { return rpc::make_frame(Codec::proto, message, {}); }

class EgressReader {
 public:
  explicit EgressReader(Stream& stream) : stream_(stream) {}

  // The stream's end is an error.
  Task<Result<EgressMessage>> next();
  bool is_between_messages() const { return input_.empty() && frames_.finish(); }

 private:
  Stream& stream_;
  rpc::FrameParser frames_{2 * largest_dns_datagram};
  std::string input_;
};

}  // namespace envd
