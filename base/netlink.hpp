// One rtnetlink request. The kernel replies during the send, so this never blocks.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd {

class RouteRequest {
 public:
  // `header` is the structure that this type of message starts with, such as rtmsg.
  template <class Header>
  RouteRequest(std::uint16_t type, std::uint16_t flags, const Header& header)
      : type_(type), flags_(flags), body_(bytes_of(header)) {}

  template <class Value>
  RouteRequest& add(std::uint16_t attribute, const Value& value) {
    return add_bytes(attribute, bytes_of(value));
  }

  // Returns the payload of the first reply, which is empty for a change. `what` is used in the error message.
  Result<std::string> send(std::string_view what) const;

 private:
  template <class T>
  static std::string_view bytes_of(const T& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
  }
  RouteRequest& add_bytes(std::uint16_t attribute, std::string_view value);

  std::uint16_t type_;
  std::uint16_t flags_;
  std::string body_;
};

}  // namespace envd
