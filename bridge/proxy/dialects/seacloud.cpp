#include "bridge/proxy/dialects/seacloud.hpp"

#include "base/text.hpp"

namespace envd::bridge::seacloud {

Result<> follow_proxy_path(Destination& destination) {
  constexpr std::string_view prefix = "/proxy/";
  if (destination.port != agent_port || !destination.target.starts_with(prefix)) return {};
  const std::string_view tail = std::string_view(destination.target).substr(prefix.size());
  const std::string_view number = tail.substr(0, tail.find_first_of("/?"));
  const std::string_view rest = tail.substr(number.size());
  const auto port = parse_integer<std::uint16_t>(number);
  if (!port || *port == 0) return fail(Code::invalid_argument, "/proxy/ must be followed by a port");

  destination.port = *port;
  destination.by = RoutedBy::proxy_path;
  destination.target = fmt::format("{}{}", rest.starts_with('/') ? "" : "/", rest);
  return {};
}

}  // namespace envd::bridge::seacloud
