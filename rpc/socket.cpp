#include "rpc/socket.hpp"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
// This one needs <sys/socket.h> before it.
#include <linux/vm_sockets.h>

#include <array>
#include <vector>

#include "base/text.hpp"
#include "rpc/hvsock.hpp"

namespace envd {
namespace {

union Endpoint {
  sockaddr_storage storage;
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
  sockaddr_un local;
  sockaddr_vm vm;

  socklen_t size() const {
    if (any.sa_family == AF_UNIX) return sizeof local;
    return any.sa_family == AF_INET6 ? sizeof v6 : sizeof any;
  }
};

Endpoint to_endpoint(const Address& address) {
  Endpoint endpoint{};
  if (address.kind == Address::Kind::vsock) {
    endpoint.vm.svm_family = AF_VSOCK;
    endpoint.vm.svm_cid = address.cid;
    endpoint.vm.svm_port = address.port;
  } else if (address.kind != Address::Kind::tcp) {
    endpoint.local.sun_family = AF_UNIX;
    address.host.copy(endpoint.local.sun_path, sizeof endpoint.local.sun_path - 1);
  } else if (contains(address.host, ":")) {
    endpoint.v6.sin6_family = AF_INET6;
    endpoint.v6.sin6_port = htons(address.port);
    ::inet_pton(AF_INET6, address.host.c_str(), &endpoint.v6.sin6_addr);
  } else {
    endpoint.v4.sin_family = AF_INET;
    endpoint.v4.sin_port = htons(address.port);
    ::inet_pton(AF_INET, address.host.c_str(), &endpoint.v4.sin_addr);
  }
  return endpoint;
}

Address to_address(const Endpoint& endpoint) {
  std::array<char, INET6_ADDRSTRLEN> ip{};
  switch (endpoint.any.sa_family) {
    case AF_VSOCK: return {.kind = Address::Kind::vsock, .cid = endpoint.vm.svm_cid, .port = endpoint.vm.svm_port};
    case AF_INET:
      ::inet_ntop(AF_INET, &endpoint.v4.sin_addr, ip.data(), ip.size());
      return {.kind = Address::Kind::tcp, .host = ip.data(), .port = ntohs(endpoint.v4.sin_port)};
    case AF_INET6:
      ::inet_ntop(AF_INET6, &endpoint.v6.sin6_addr, ip.data(), ip.size());
      return {.kind = Address::Kind::tcp, .host = ip.data(), .port = ntohs(endpoint.v6.sin6_port)};
    default: return {.kind = Address::Kind::unix_socket, .host = endpoint.local.sun_path};
  }
}

// BBR paces its packets with a timer, even on loopback, where no link can be congested. Reno is in every kernel.
void avoid_pacing_on_loopback(int socket, const Address& address) {
  constexpr std::string_view reno = "reno";
  if (address.kind == Address::Kind::tcp && is_loopback_ip(address.host))
    ::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, reno.data(), reno.size());
}

// Accepted sockets inherit their listener's options.
Result<Fd> open_socket(const Endpoint& endpoint) {
  Fd socket(::socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return os_error(errno, "create a socket");
  if (endpoint.any.sa_family == AF_INET || endpoint.any.sa_family == AF_INET6) {
    const int on = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    avoid_pacing_on_loopback(socket.get(), to_address(endpoint));
  }
  return socket;
}

void remove_if_abandoned(const Endpoint& endpoint) {
  struct stat status{};
  if (::lstat(endpoint.local.sun_path, &status) < 0 || !S_ISSOCK(status.st_mode)) return;
  const auto probe = open_socket(endpoint);
  if (probe && ::connect(probe->get(), &endpoint.any, endpoint.size()) < 0 && errno == ECONNREFUSED) {
    ::unlink(endpoint.local.sun_path);
  }
}

Task<Result<std::unique_ptr<Stream>>> connect_to(Endpoint endpoint) {
  CO_TRY_LET(socket, open_socket(endpoint));
  auto stream = std::make_unique<Stream>(std::move(socket));
  // Calling connect again reports the outcome of a connection in progress.
  while (::connect(stream->fd(), &endpoint.any, endpoint.size()) < 0 && errno != EISCONN) {
    if (errno == EAGAIN) {
      co_await sleep_for(1ms);  // a Unix listener's backlog is full, and there is no event to wait for
    } else if (errno == EINPROGRESS || errno == EALREADY) {
      co_await stream->writable();
      int error = 0;
      socklen_t size = sizeof error;
      ::getsockopt(stream->fd(), SOL_SOCKET, SO_ERROR, &error, &size);
      if (error != 0) co_return os_error(error, "connect");
    } else {
      co_return os_error(errno, "connect");
    }
  }
  co_return stream;
}

Task<Result<std::unique_ptr<Stream>>> dial_in_stages(const Address& address, std::string_view& stage) {
  stage = "connect";
  CO_TRY_LET(stream, co_await connect_to(to_endpoint(address)));
  if (address.kind == Address::Kind::hvsock) {
    stage = "vsock handshake";
    auto handshake = co_await hvsock_handshake(*stream, address.port);
    if (!handshake) co_return handshake.error().with_context(stage);
  }
  co_return std::move(stream);
}

}  // namespace

Result<Fd> listen_on(const Address& address) {
  if (address.kind == Address::Kind::hvsock) {
    return fail(Code::invalid_argument,
                "cannot listen on {}: hvsock is for dialling; a guest listens on vsock://any:{}", address.to_string(),
                address.port);
  }
  const Endpoint endpoint = to_endpoint(address);
  auto socket = open_socket(endpoint);
  if (!socket) return socket.error().with_context(fmt::format("listen on {}", address.to_string()));
  const int on = 1;
  if (address.kind == Address::Kind::tcp) ::setsockopt(socket->get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address.kind == Address::Kind::unix_socket) remove_if_abandoned(endpoint);
  if (::bind(socket->get(), &endpoint.any, endpoint.size()) < 0 || ::listen(socket->get(), SOMAXCONN) < 0) {
    return os_error(errno, "listen on {}", address.to_string());
  }
  if (address.kind == Address::Kind::unix_socket) ::chmod(address.host.c_str(), 0666);
  return socket;
}

Result<Address> local_address(int socket) {
  Endpoint endpoint{};
  socklen_t size = sizeof endpoint;
  if (::getsockname(socket, &endpoint.any, &size) < 0) return os_error(errno, "getsockname");
  return to_address(endpoint);
}

Result<Accepted> accept_from(int listener) {
  Endpoint endpoint{};
  socklen_t size = sizeof endpoint;
  Fd socket(::accept4(listener, &endpoint.any, &size, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket) return os_error(errno, "accept");
  Peer peer{.address = to_address(endpoint)};
  // For a listener on every address. It helps less here, since BBR has already turned the socket's pacing on.
  avoid_pacing_on_loopback(socket.get(), peer.address);
  ucred credentials{};
  size = sizeof credentials;
  if (peer.address.kind == Address::Kind::unix_socket &&
      ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0) {
    peer.uid = credentials.uid;
    peer.pid = credentials.pid;
  }
  return Accepted{std::move(socket), std::move(peer)};
}

Task<Result<std::unique_ptr<Stream>>> dial(Address address, Duration timeout) {
  std::string_view stage;
  auto dialled = co_await within(timeout, dial_in_stages(address, stage));
  if (!dialled) dialled.emplace(os_error(ETIMEDOUT, "{}", stage));
  if (!*dialled) co_return dialled->error().with_context(address.to_string()).with_code(Code::unavailable);
  co_return std::move(*dialled);
}

void detect_dead_peers(int socket) {
  const auto set = [&](int level, int option, int value) { ::setsockopt(socket, level, option, &value, sizeof value); };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
}

Task<> lingering_close(Stream& stream, Duration limit) {
  stream.shutdown_write();
  co_await within(limit, stream.discard_all());
}

}  // namespace envd
