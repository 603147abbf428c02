#include "launcher/vsock/server.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/runtime.hpp"
#include "launcher/vsock/confine.hpp"
#include "launcher/vsock/device.hpp"
#include "launcher/vsock/multiplexer.hpp"
#include "launcher/vsock/unix_socket.hpp"
#include "launcher/vsock/vhost_user.hpp"

namespace envd::vsock {
namespace {

constexpr std::size_t max_streams = 1024;
constexpr std::size_t reserved_descriptors = 32;  // our own, and those that QEMU sends at each start of the queues
constexpr int accepts_per_turn = 32;
constexpr int accept_retry_ms = 100;

Result<std::size_t> stream_limit() {
  raise_descriptor_limit();
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur <= reserved_descriptors) {
    return fail(Code::resource_exhausted, "a limit of {} open files leaves none for streams", limit.rlim_cur);
  }
  return std::min<std::size_t>(max_streams, limit.rlim_cur - reserved_descriptors);
}

class Server {
 public:
  Server(Fd qemu_listener, Fd client_listener, Multiplexer& multiplexer, Device& device)
      : qemu_listener_(std::move(qemu_listener)),
        client_listener_(std::move(client_listener)),
        multiplexer_(multiplexer),
        device_(device) {}

  Result<> run() {
    for (bool busy = false; qemu_listener_ || qemu_;) {
      // After a failed accept the listener stays readable, so leave it out of one poll to avoid spinning.
      const bool accept_paused = std::exchange(accept_failed_, false);
      std::array<pollfd, 5> watched{{{qemu_ ? qemu_.get() : qemu_listener_.get(), POLLIN},
                                     {accept_paused ? -1 : client_listener_.get(), POLLIN},
                                     {multiplexer_.epoll(), POLLIN},
                                     {device_.kick(Device::rx), POLLIN},
                                     {device_.kick(Device::tx), POLLIN}}};
      const int idle_timeout = accept_paused ? accept_retry_ms : -1;
      if (::poll(watched.data(), watched.size(), busy ? 0 : idle_timeout) < 0 && errno != EINTR) {
        return os_error(errno, "poll");
      }
      const auto& [qemu, clients, sockets, rx_kick, tx_kick] = watched;
      for (const pollfd& kick : {rx_kick, tx_kick}) {
        eventfd_t count = 0;
        if (kick.revents) ::eventfd_read(kick.fd, &count);
      }
      if (sockets.revents) multiplexer_.serve_sockets();
      if (clients.revents) accept_clients();
      busy = device_.run();
      if (qemu.revents) {
        TRY(qemu_ ? answer_qemu() : accept_qemu());
        busy = true;  // the queues may have started, with buffers on offer that no kick will announce
      }
    }
    return {};
  }

 private:
  void accept_clients() {
    for (int count = 0; count < accepts_per_turn; ++count) {
      Fd client(::accept4(client_listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!client) {
        accept_failed_ = errno != EAGAIN;
        return;
      }
      multiplexer_.add_client(std::move(client));
    }
  }

  Result<> accept_qemu() {
    qemu_ = Fd(::accept4(qemu_listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!qemu_) return os_error(errno, "accept QEMU's connection");
    qemu_listener_ = Fd();
    return {};
  }

  Result<> answer_qemu() {
    TRY_LET(message, vhost_user::receive(qemu_.get()));
    if (!message) {
      qemu_ = Fd();
      return {};
    }
    TRY_LET(reply, device_.handle(*message));
    if (reply) vhost_user::reply(qemu_.get(), message->request, *reply);
    return {};
  }

  Fd qemu_listener_;
  Fd qemu_;
  Fd client_listener_;
  bool accept_failed_ = false;
  Multiplexer& multiplexer_;
  Device& device_;
};

}  // namespace

Result<> serve(const Options& options) {
  TRY_LET(limit, stream_limit());
  Fd epoll(::epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) return os_error(errno, "create an epoll");
  const auto dial_host = [&](std::uint32_t port) {
    return connect_to(fmt::format("{}_{}", options.client_socket, port));
  };
  Multiplexer multiplexer(std::move(epoll), limit, dial_host);
  Device device(options.guest_cid, multiplexer);

  TRY_LET(client_listener, listen_at(options.client_socket));
  TRY_LET(qemu_listener, listen_at(options.qemu_socket));  // last, because a launcher waits for this one alone
  TRY(confine());
  return Server(std::move(qemu_listener), std::move(client_listener), multiplexer, device).run();
}

}  // namespace envd::vsock
