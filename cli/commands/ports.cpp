#include <algorithm>
#include <tuple>

#include "base/json_writer.hpp"
#include "cli/command.hpp"
#include "cli/listing.hpp"
#include "cli/stdio.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::cli {
namespace {

struct Port {
  std::uint32_t port = 0;
  std::string protocol;
  std::string address;
  std::uint32_t pid = 0;
  std::string process_name;
  void describe(Fields& f) {
    f.add(1, "port", port).add(2, "protocol", protocol).add(3, "address", address).add(4, "pid", pid);
    f.add(5, "process_name", process_name);
  }
};

struct PortList {
  std::vector<Port> ports;
  void describe(Fields& f) { f.add(1, "ports", ports); }
};

std::string as_table(const std::vector<Port>& ports) {
  std::vector<Row> rows{{"PORT", "PROTOCOL", "ADDRESS", "PID", "PROCESS"}};
  for (const Port& port : ports) {
    rows.push_back({std::to_string(port.port), port.protocol, port.address, port.pid ? std::to_string(port.pid) : "-",
                    port.process_name.empty() ? "-" : port.process_name});
  }
  return format_table(rows, "rllr");
}

std::string as_json(const std::vector<Port>& ports) {
  std::string text;
  JsonWriter json(text, JsonWriter::Escape::non_ascii);
  json.begin_array();
  for (const Port& port : ports) {
    json.begin_object().member("port", port.port).member("protocol", port.protocol).member("address", port.address);
    json.member("pid", port.pid).member("process_name", port.process_name).end_object();
  }
  json.end_array();
  return text + "\n";
}

class Ports final : public Command {
 public:
  void add_flags(Flags& flags) override { flags.add({"json", "", "print a JSON array"}, wants_json_); }

  Task<Result<int>> run(Invocation& invocation) override {
    CO_TRY_LET(body, co_await invocation.remote.get("/ports"));
    PortList list;
    CO_TRY(decode_json(fmt::format(R"({{"ports":{}}})", body), list));  // the codec reads only objects
    std::sort(list.ports.begin(), list.ports.end(), [](const Port& a, const Port& b) {
      return std::tie(a.port, a.protocol, a.address) < std::tie(b.port, b.protocol, b.address);
    });
    print(wants_json_ ? as_json(list.ports) : as_table(list.ports));
    co_return 0;
  }

 private:
  bool wants_json_ = false;
};

}  // namespace

extern constexpr CommandInfo ports_command{
    .name = "ports",
    .summary = "List what is listening in the guest",
    .details = "'envd forward' makes any of the TCP ports reachable from here.\n",
    .examples = "envd ports\n",
    .make = make_command<Ports>,
};

}  // namespace envd::cli
