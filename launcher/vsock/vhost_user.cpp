#include "launcher/vsock/vhost_user.hpp"

#include <sys/socket.h>

#include <array>

namespace envd::vsock::vhost_user {
namespace {

struct Header {
  Request request;
  std::uint32_t flags;
  std::uint32_t size;
};

constexpr std::uint32_t version_mask = 3;
constexpr std::uint32_t version = 1;
constexpr std::uint32_t is_reply = 1 << 2;
constexpr std::uint32_t needs_reply = 1 << 3;

constexpr std::size_t max_files = 8;  // one for each region of memory
constexpr std::size_t largest_payload = 4096;

std::vector<Fd> attached_files(const msghdr& received) {
  std::vector<Fd> files;
  const cmsghdr* const control = CMSG_FIRSTHDR(&received);
  if (!control || control->cmsg_type != SCM_RIGHTS) return files;
  for (std::size_t offset = 0; CMSG_LEN(offset) < control->cmsg_len; offset += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(control) + offset, sizeof fd);
    files.emplace_back(fd);
  }
  return files;
}

}  // namespace

Result<std::optional<Message>> receive(int socket) {
  Header header{};
  iovec into{&header, sizeof header};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_files * sizeof(int))> control{};
  msghdr received{.msg_iov = &into, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const ssize_t count = ::recvmsg(socket, &received, MSG_WAITALL | MSG_CMSG_CLOEXEC);
  if (count == 0 || (count < 0 && errno == ECONNRESET)) return std::nullopt;
  if (count < 0) return os_error(errno, "read from QEMU");

  Message message{header.request, (header.flags & needs_reply) != 0, {}, attached_files(received)};
  if (count != sizeof header || (header.flags & version_mask) != version || header.size > largest_payload) {
    return fail(Code::failed_precondition, "the client of --socket does not speak vhost-user");
  }
  if (received.msg_flags & MSG_CTRUNC) return os_error(EMFILE, "take QEMU's descriptors");
  message.payload.resize(header.size);
  if (header.size > 0 && ::recv(socket, message.payload.data(), header.size, MSG_WAITALL) != header.size) {
    return std::nullopt;
  }
  return message;
}

void reply(int socket, Request request, std::string_view payload) {
  const Header header{request, version | is_reply, static_cast<std::uint32_t>(payload.size())};
  const std::string bytes = to_payload(header).append(payload);
  ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

}  // namespace envd::vsock::vhost_user
