#include "launcher/vsock/host_socket.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <bit>

namespace envd::vsock {
namespace {

constexpr std::size_t longest_line = 64;

msghdr to_message(const Buffers& buffers) {
  return {.msg_iov = const_cast<iovec*>(buffers.pieces().data()), .msg_iovlen = buffers.pieces().size()};
}

}  // namespace

void HostSocket::on_events(std::uint32_t events) {
  if (events & EPOLLIN) readable_ = true;
  if (events & EPOLLRDHUP) client_shut_down_ = true;
  if (events & EPOLLHUP) output_ended_ = true;
  if (!output_ended_ && !backlog_.empty() && (events & EPOLLOUT)) {
    const std::size_t count = after_write(::send(socket_.get(), backlog_.data(), backlog_.size(), MSG_NOSIGNAL));
    backlog_.erase(backlog_.begin(), backlog_.begin() + static_cast<std::ptrdiff_t>(count));
  }
  if (output_ended_ || backlog_.empty()) backlog_ = std::vector<char>();  // frees it, as clear() would not
}

std::size_t HostSocket::after_read(ssize_t returned) {
  if (returned > 0) return returned;
  if (returned == 0 || errno != EAGAIN) input_ended_ = true;
  readable_ = false;
  return 0;
}

std::size_t HostSocket::after_write(ssize_t returned) {
  if (returned >= 0) return returned;
  if (errno != EAGAIN) output_ended_ = true;
  return 0;
}

std::optional<std::string> HostSocket::read_line() {
  std::array<char, longest_line> bytes{};
  const std::string_view seen(bytes.data(), after_read(::recv(socket_.get(), bytes.data(), bytes.size(), MSG_PEEK)));
  const std::size_t end = seen.find('\n');
  if (end == std::string_view::npos) {
    if (seen.size() == longest_line || client_shut_down_) end_input();
    return std::nullopt;
  }
  after_read(::recv(socket_.get(), bytes.data(), end + 1, 0));
  return std::string(seen.substr(0, end));
}

std::size_t HostSocket::read(const Buffers& into) {
  msghdr message = to_message(into);
  return after_read(::recvmsg(socket_.get(), &message, 0));
}

void HostSocket::look_for_end() {
  char byte = 0;
  if (client_shut_down_ && !input_ended_) after_read(::recv(socket_.get(), &byte, 1, MSG_PEEK));
}

// Drains the socket: unread bytes would keep a client blocked in write, and would turn its EOF into ECONNRESET when we
// close. After the shutdown no more can arrive, so the loop is short.
void HostSocket::end_input() {
  if (std::exchange(input_ended_, true)) return;
  ::shutdown(socket_.get(), SHUT_RD);
  std::array<char, 16 << 10> dropped;
  while (::recv(socket_.get(), dropped.data(), dropped.size(), 0) > 0) {
  }
}

void HostSocket::write_line(std::string_view line) {
  if (after_write(::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL)) < line.size()) end_output();
}

void HostSocket::write(const Buffers& data) {
  std::size_t written = 0;
  if (!output_ended_ && backlog_.empty()) {
    const msghdr message = to_message(data);
    written = after_write(::sendmsg(socket_.get(), &message, MSG_NOSIGNAL));
  }
  if (output_ended_ || written == data.size()) return;
  const Buffers rest = data.slice(written);
  const std::size_t held = backlog_.size();
  backlog_.reserve(std::bit_ceil(held + rest.size()));  // so that it never outgrows a bound that is a power of two
  backlog_.resize(held + rest.size());
  rest.copy_to(&backlog_[held], rest.size());
}

void HostSocket::end_output() {
  if (!std::exchange(output_ended_, true)) ::shutdown(socket_.get(), SHUT_WR);
}

}  // namespace envd::vsock
