// GET /ports
#include "guest/ports.hpp"

#include <algorithm>
#include <tuple>

#include "agent/machine/handlers.hpp"
#include "base/blocking.hpp"
#include "base/json_writer.hpp"
#include "guest/capture/capture.hpp"

namespace envd::agent {
namespace {

Result<std::vector<guest::OpenPort>> all_ports() {
  TRY_LET(ports, guest::open_ports(guest::Protocol::tcp));
  TRY_LET(udp, guest::open_ports(guest::Protocol::udp));
  for (guest::OpenPort& port : udp) ports.push_back(std::move(port));
  std::erase_if(ports, [](const guest::OpenPort& port) { return port.address == guest::capture_address; });
  guest::find_owners(ports);
  std::sort(ports.begin(), ports.end(), [](const guest::OpenPort& a, const guest::OpenPort& b) {
    return std::tie(a.port, a.protocol, a.address) < std::tie(b.port, b.protocol, b.address);
  });
  return std::move(ports);
}

}  // namespace

Task<Result<>> list_ports(Call& call) {
  auto job = [] { return all_ports(); };
  CO_TRY_LET(ports, co_await blocking(job));
  std::string body;
  JsonWriter json(body);
  json.begin_array();
  for (const guest::OpenPort& open : ports) {
    json.begin_object().member("port", open.port);
    json.member("protocol", open.protocol == guest::Protocol::tcp ? "tcp" : "udp").member("address", open.address);
    json.member("pid", open.pid).member("process_name", open.process_name).end_object();
  }
  json.end_array();
  forbid_caching(call);
  call.exchange.respond_json(200, body);
  co_return {};
}

}  // namespace envd::agent
