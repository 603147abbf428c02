#include "bridge/egress/server_socket.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <tuple>

#include "bridge/metrics/metrics.hpp"

namespace envd::egress {

ServerSocket::~ServerSocket() {
  tcp_info counts{};
  socklen_t size = sizeof counts;
  ::getsockopt(fd(), IPPROTO_TCP, TCP_INFO, &counts, &size);
  bridge::metrics().egress_bytes_sent += counts.tcpi_bytes_sent;
  bridge::metrics().egress_bytes_received += counts.tcpi_bytes_received;
  if (is_clean_) {
    ::shutdown(fd(), SHUT_RDWR);
  } else {
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    std::ignore = ::connect(fd(), &nowhere, sizeof nowhere);
  }
}

}  // namespace envd::egress
