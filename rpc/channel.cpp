#include "rpc/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/buffer.hpp"
#include "rpc/socket.hpp"

namespace envd {
namespace {

struct alignas(cmsghdr) Rights {
  std::array<char, CMSG_SPACE(3 * sizeof(int))> bytes{};
};

// Uses write when there are no descriptors: an egress worker may not call sendmsg, which can also connect a socket.
ssize_t send_once(int socket, std::string& bytes, const std::vector<int>& descriptors) {
  if (descriptors.empty()) return ::write(socket, bytes.data(), bytes.size());
  const std::size_t size = descriptors.size() * sizeof(int);
  Rights rights;
  const cmsghdr kind{.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(rights.bytes.data(), &kind, sizeof kind);
  std::memcpy(rights.bytes.data() + CMSG_LEN(0), descriptors.data(), size);
  iovec content{bytes.data(), bytes.size()};
  const msghdr header{nullptr, 0, &content, 1, rights.bytes.data(), CMSG_SPACE(size)};
  return ::sendmsg(socket, &header, 0);
}

std::vector<Fd> descriptors_in(const msghdr& header) {
  std::vector<Fd> found;
  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  for (std::size_t at = CMSG_LEN(0); rights && at < rights->cmsg_len; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, static_cast<const char*>(header.msg_control) + at, sizeof fd);
    found.emplace_back(fd);
  }
  return found;
}

}  // namespace

Result<Channel::Ends> Channel::open() {
  TRY_LET(pair, socket_pair(SOCK_SEQPACKET));
  return Ends{std::make_unique<Channel>(std::move(pair[0])), std::move(pair[1])};
}

Task<Result<>> Channel::send(MessageRef message, std::vector<int> descriptors) {
  std::string bytes(1, '\0');  // an empty packet would read as end-of-file
  encode_proto(message, bytes);
  if (bytes.size() > largest_message) co_return os_error(EMSGSIZE, "send");
  while (send_once(socket_.fd(), bytes, descriptors) < 0) {
    if (errno != EAGAIN) co_return os_error(errno, "send");
    co_await socket_.writable();
  }
  co_return {};
}

Result<std::vector<Fd>> Channel::try_receive(MessageRef message) {
  Buffer buffer(largest_message);
  Rights rights;
  iovec content{buffer.space().data(), buffer.size()};
  msghdr header{nullptr, 0, &content, 1, rights.bytes.data(), rights.bytes.size()};
  const ssize_t size = ::recvmsg(socket_.fd(), &header, MSG_CMSG_CLOEXEC);
  if (size < 0) return os_error(errno, "receive").with_code(Code::canceled);
  std::vector<Fd> descriptors = descriptors_in(header);
  if (size == 0) return fail(Code::canceled, "the channel is closed");
  if (header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) return fail(Code::resource_exhausted, "a message was cut");
  TRY(decode_proto(buffer.first(size).substr(1), message));
  return descriptors;
}

Task<Result<std::vector<Fd>>> Channel::receive(MessageRef message) {
  co_await share_loop();
  while (true) {
    Result<std::vector<Fd>> received = try_receive(message);
    if (received || received.error().os_error != EAGAIN) co_return std::move(received);
    co_await socket_.readable();
  }
}

Task<Result<std::vector<Fd>>> Channel::ask(MessageRef question, MessageRef answer) {
  CO_TRY(co_await send(question));
  co_return co_await receive(answer);
}

bool Channel::is_closed() const {
  pollfd state{.fd = socket_.fd(), .events = POLLRDHUP};
  return ::poll(&state, 1, 0) == 1;
}

Task<> Channel::until_closed() {
  while (!is_closed()) co_await socket_.readable();
}

}  // namespace envd
