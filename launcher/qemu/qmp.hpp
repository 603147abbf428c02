// A blocking client for QEMU's control socket, which serves one client at a time.
#pragma once

#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "rpc/json_object.hpp"

namespace envd::launcher::qemu {

class Qmp {
 public:
  // Once this succeeds, QEMU has set up its machine.
  static Result<Qmp> negotiate(Fd socket);

  // `arguments` is a JSON object. `fd`, if given, is passed with the command. Returns the reply, which has "return".
  Result<JsonObject> call(std::string_view command, std::string_view arguments = "{}", int fd = -1);
  // A string in the object that a command returns; empty if it has none.
  Result<std::string> query(std::string_view command, std::string_view field);

 private:
  explicit Qmp(Fd socket) : socket_(std::move(socket)) {}
  Result<JsonObject> receive();
  Result<JsonObject> exchange(std::string_view message, int fd);

  Fd socket_;
  std::string unread_;
};

}  // namespace envd::launcher::qemu
