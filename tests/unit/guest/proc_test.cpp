#include <catch2/catch.hpp>

#include "guest/metrics.hpp"
#include "guest/mounts.hpp"
#include "guest/ports.hpp"

namespace envd::guest {

TEST_CASE("the mount table is unescaped") {
  const auto mounts = parse_mounts("/dev/vda / ext4 rw 0 0\n192.0.2.1:/a\\134b /mnt/my\\040data nfs rw 0 0\n");
  REQUIRE(mounts.size() == 2);
  CHECK(mounts[1].source == "192.0.2.1:/a\\b");
  CHECK(mounts[1].path == "/mnt/my data");
  CHECK(mounts[1].type == "nfs");
}

TEST_CASE("processor time leaves out idling, waiting and guests") {
  const CpuTimes times = parse_cpu_times("cpu  10 1 5 100 20 1 2 3 7 7\ncpu0 1 1\ncpu1 1 1\nintr 5\n");
  CHECK(times.count == 2);
  CHECK(times.busy == 22);
  CHECK(times.total == 142);
  CHECK(busy_percent({10, 100}, {12, 103}) == 66.67);
  CHECK(busy_percent({10, 100}, {10, 100}) == 0);
  CHECK(busy_percent({10, 100}, {20, 105}) == 100);
}

TEST_CASE("used memory is what is not available") {
  const Memory memory = parse_memory(
      "MemTotal:   1000 kB\nMemAvailable:  600 kB\nCached: 200 kB\nSwapCached: 9 kB\nSReclaimable: 50 kB\n");
  CHECK(memory.total == 1000 * 1024);
  CHECK(memory.used == 400 * 1024);
  CHECK(memory.cache == 250 * 1024);
}

TEST_CASE("socket tables give listeners of both families") {
  const auto row = [](std::string_view local, std::string_view state) {
    return fmt::format("  0: {} 00000000:0000 {} 00000000:00000000 00:00000000 00000000  1000  0 77 1\n", local, state);
  };
  const auto ports = parse_socket_table(
      "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n" +
          row("0100007F:1F90", "0A") + row("0100007F:1F91", "01") + row("00000000000000000000000001000000:0050", "0A") +
          row("0000000000000000FFFF00000100007F:0051", "0A") + row("00000000000000000000000000000000:0052", "0A"),
      Protocol::tcp);
  std::vector<std::string> seen;
  for (const OpenPort& port : ports)
    seen.push_back(fmt::format("{} {} {}", port.address, port.port, port.on_loopback()));
  CHECK(seen == std::vector<std::string>{"127.0.0.1 8080 true", "::1 80 true", "127.0.0.1 81 true", ":: 82 false"});
  CHECK(ports[0].uid == 1000);
  CHECK(ports[0].inode == 77);
}

}  // namespace envd::guest
