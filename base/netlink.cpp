#include "base/netlink.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/fd.hpp"

namespace envd {

RouteRequest& RouteRequest::add_bytes(std::uint16_t attribute, std::string_view value) {
  const rtattr header{.rta_len = static_cast<std::uint16_t>(RTA_LENGTH(value.size())), .rta_type = attribute};
  body_.append(bytes_of(header)).append(value);
  body_.resize(RTA_ALIGN(body_.size()));
  return *this;
}

Result<std::string> RouteRequest::send(std::string_view what) const {
  nlmsghdr header{.nlmsg_len = static_cast<std::uint32_t>(NLMSG_LENGTH(body_.size())),
                  .nlmsg_type = type_,
                  .nlmsg_flags = static_cast<std::uint16_t>(flags_ | NLM_F_REQUEST | NLM_F_ACK)};
  const std::string request = std::string(bytes_of(header)) + body_;
  const Fd socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
  if (!socket || ::write(socket.get(), request.data(), request.size()) < 0) return os_error(errno, "{}", what);

  std::array<char, 4096> answer{};
  const ssize_t size = ::read(socket.get(), answer.data(), answer.size());
  if (size < 0) return os_error(errno, "{}", what);
  std::memcpy(&header, answer.data(), sizeof header);
  const char* payload = answer.data() + sizeof header;
  if (header.nlmsg_type != NLMSG_ERROR) return std::string(payload, size - sizeof header);
  int negated_errno = 0;
  std::memcpy(&negated_errno, payload, sizeof negated_errno);
  if (negated_errno != 0) return os_error(-negated_errno, "{}", what);
  return std::string();
}

}  // namespace envd
