#include "guest/ports.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd::guest {
namespace {

// The kernel prints an address as one or four 32-bit words, each in this machine's byte order.
std::string parse_address(std::string_view hex) {
  if (hex.size() != 8 && hex.size() != 32) return {};
  std::array<std::uint32_t, 4> parts{};
  for (std::size_t at = 0; at < hex.size(); at += 8) {
    parts[at / 8] = parse_integer<std::uint32_t>(hex.substr(at, 8), 16).value_or(0);
  }
  const bool mapped = parts[0] == 0 && parts[1] == 0 && parts[2] == htonl(0xffff);
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(hex.size() == 8 || mapped ? AF_INET : AF_INET6, &parts[mapped ? 3 : 0], text.data(), text.size());
  return text.data();
}

std::vector<pid_t> all_pids() {
  std::vector<pid_t> pids;
  if (const auto names = list_names("/proc")) {
    for (const std::string& name : *names) {
      if (const auto pid = parse_integer<pid_t>(name)) pids.push_back(*pid);
    }
  }
  std::sort(pids.begin(), pids.end());
  return pids;
}

std::vector<std::uint64_t> socket_inodes(pid_t pid) {
  const auto directory = open_at(AT_FDCWD, fmt::format("/proc/{}/fd", pid), O_RDONLY | O_DIRECTORY);
  if (!directory) return {};
  const auto names = list_names(".", directory->get());
  if (!names) return {};
  constexpr std::string_view prefix = "socket:[";
  std::vector<std::uint64_t> inodes;
  for (const std::string& name : *names) {
    std::array<char, 32> buffer;
    const ssize_t size = ::readlinkat(directory->get(), name.c_str(), buffer.data(), buffer.size());
    const std::string_view target(buffer.data(), std::max<ssize_t>(size, 0));
    if (!target.starts_with(prefix)) continue;
    inodes.push_back(parse_integer<std::uint64_t>(cut(target.substr(prefix.size()), ']').first).value_or(0));
  }
  return inodes;
}

}  // namespace

std::vector<OpenPort> parse_socket_table(std::string_view table, Protocol protocol) {
  enum Column { local = 1, state = 3, uid = 7, inode = 9 };
  const std::string_view waiting = protocol == Protocol::tcp ? "0A" : "07";  // TCP_LISTEN, TCP_CLOSE
  std::vector<OpenPort> ports;
  for (const std::string_view line : lines(table)) {
    const auto fields = words(line);
    if (fields.size() <= inode || fields[state] != waiting) continue;
    const auto [address, port] = cut(fields[local], ':');
    OpenPort open{.protocol = protocol,
                  .port = parse_integer<std::uint16_t>(port, 16).value_or(0),
                  .address = parse_address(address),
                  .uid = parse_integer<uid_t>(fields[uid]).value_or(-1),
                  .inode = parse_integer<std::uint64_t>(fields[inode]).value_or(0)};
    if (open.port != 0 && !open.address.empty()) ports.push_back(std::move(open));
  }
  return ports;
}

Result<std::vector<OpenPort>> open_ports(Protocol protocol) {
  std::vector<OpenPort> ports;
  for (const char* family : {"", "6"}) {
    const auto table = read_file(fmt::format("/proc/net/{}{}", protocol == Protocol::tcp ? "tcp" : "udp", family));
    if (!table && table.error().code == Code::resource_exhausted) return table.error();
    if (!table) continue;  // a kernel may have no IPv6
    for (OpenPort& port : parse_socket_table(*table, protocol)) ports.push_back(std::move(port));
  }
  return ports;
}

void find_owners(std::vector<OpenPort>& ports) {
  std::map<std::uint64_t, OpenPort*> unowned;
  for (OpenPort& port : ports) unowned[port.inode] = &port;
  for (const pid_t pid : all_pids()) {
    if (unowned.empty()) return;
    for (const std::uint64_t inode : socket_inodes(pid)) {
      const auto found = unowned.find(inode);
      if (found == unowned.end()) continue;
      found->second->pid = pid;
      if (const auto name = read_file(fmt::format("/proc/{}/comm", pid))) found->second->process_name = trim(*name);
      unowned.erase(found);
    }
  }
}

}  // namespace envd::guest
