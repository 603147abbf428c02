#include "rpc/accept.hpp"

#include "rpc/socket.hpp"

namespace envd {

Task<> accept_all(Fd listener, TaskGroup& connections, std::size_t limit, std::function<Task<>(Fd)> serve) {
  constexpr Duration retry_interval = 50ms;
  Pollable socket(std::move(listener));
  while (true) {
    while (connections.size() >= limit) co_await sleep_for(retry_interval);
    auto accepted = accept_from(socket.fd());
    if (accepted) {
      connections.spawn(serve(std::move(accepted->socket)));
      co_await share_loop();
    } else if (accepted.error().os_error == EAGAIN) {
      co_await socket.readable();
    } else {
      co_await sleep_for(retry_interval);  // out of descriptors, most likely
    }
  }
}

}  // namespace envd
