#include "bridge/guest/ports.hpp"

namespace envd::bridge {
namespace {

constexpr std::string_view key = "httpsPorts";
constexpr std::size_t most_https_ports = 128;

}  // namespace

std::optional<Ports> read_https_ports(JsonObject& object) {
  if (!object.has(key)) return std::nullopt;
  std::vector<std::int64_t> numbers;
  object.read(key, numbers);
  Ports ports;
  for (const std::int64_t number : numbers) {
    if (number < 1 || number > UINT16_MAX) {
      object.reject(key, fmt::format("has {}, and a port is from 1 to 65535", number));
    } else if (number == agent_port) {
      object.reject(key, fmt::format("has {}, which is the agent's own port", number));
    } else {
      ports.insert(static_cast<std::uint16_t>(number));
    }
  }
  if (ports.size() > most_https_ports) object.reject(key, fmt::format("has more than {} ports", most_https_ports));
  return ports;
}

void write_https_ports(JsonWriter& json, const Ports& ports) {
  if (ports.empty()) return;
  json.key(key).begin_array();
  for (const std::uint16_t port : ports) json.value(port);
  json.end_array();
}

}  // namespace envd::bridge
