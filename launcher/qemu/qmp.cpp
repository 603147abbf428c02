#include "launcher/qemu/qmp.hpp"

#include <array>

#include "launcher/unix_socket.hpp"

namespace envd::launcher::qemu {
namespace {

constexpr std::size_t longest_message = 1 << 20;

}  // namespace

Result<Qmp> Qmp::negotiate(Fd socket) {
  Qmp qmp(std::move(socket));
  TRY(qmp.call("qmp_capabilities"));
  return qmp;
}

Result<JsonObject> Qmp::receive() {
  while (unread_.find('\n') == std::string::npos) {
    if (unread_.size() > longest_message) return fail(Code::internal, "its answer is too long");
    std::array<char, 4096> buffer;
    const ssize_t got = ::read(socket_.get(), buffer.data(), buffer.size());
    if (got == 0) return fail(Code::internal, "it hung up");
    if (got < 0) return os_error(errno == EAGAIN ? ETIMEDOUT : errno, "read");
    unread_.append(buffer.data(), got);
  }
  const std::size_t end = unread_.find('\n');
  auto message = JsonObject::parse(std::string_view(unread_).substr(0, end));
  unread_.erase(0, end + 1);
  return message;
}

Result<JsonObject> Qmp::exchange(std::string_view message, int fd) {
  TRY(fd < 0 ? write_all(socket_.get(), message) : send_with_descriptor(socket_.get(), message, fd));
  while (true) {
    TRY_LET(reply, receive());  // Skips the QMP greeting and events.
    if (reply.has("return") || reply.has("error")) return reply;
  }
}

Result<JsonObject> Qmp::call(std::string_view command, std::string_view arguments, int fd) {
  auto reply = exchange(fmt::format(R"({{"execute":"{}","arguments":{}}})", command, arguments), fd);
  if (!reply) return fail(Code::internal, "QEMU did not answer {}: {}", command, reply.error().message);
  if (reply->has("return")) return reply;
  std::string reason;
  reply->object("error").read("desc", reason);
  return fail(Code::internal, "QEMU refused {}: {}", command, reason);
}

Result<std::string> Qmp::query(std::string_view command, std::string_view field) {
  TRY_LET(reply, call(command));
  std::string value;
  reply.object("return").read(field, value);
  return value;
}

}  // namespace envd::launcher::qemu
