#include "bridge/reload/inheritance.hpp"

#include <cstdlib>

#include "base/text.hpp"

namespace envd::bridge::reload {

using enum Notice::Kind;

std::unique_ptr<Mailbox> Inheritance::find_predecessor() {
  const char* variable = std::getenv(predecessor_variable);
  if (!variable) return nullptr;
  Fd socket(parse_integer<int>(variable).value_or(-1));
  ::unsetenv(predecessor_variable);
  ::fcntl(socket.get(), F_SETFD, FD_CLOEXEC);
  return std::make_unique<Mailbox>(std::move(socket));
}

Task<Result<Inheritance>> Inheritance::receive(Mailbox& predecessor) {
  predecessor.post({.kind = ready});
  for (Inheritance taken;;) {
    Notice notice;
    CO_TRY_LET(descriptors, co_await predecessor.receive(notice));
    descriptors.resize(1);
    if (notice.kind == Notice::Kind::lock) taken.lock = std::move(descriptors[0]);
    if (notice.kind == Notice::Kind::control) taken.control = std::move(descriptors[0]);
    if (notice.kind == listener) taken.listeners.push_back(std::move(descriptors[0]));
    if (notice.kind == permit) taken.permits[notice.id] = {notice.text, notice.expiry};
    if (notice.kind == load) co_return std::move(taken);
  }
}

Result<> Inheritance::send(Mailbox& successor, const Uploads::Permits& current_permits) const {
  const auto share = [&successor](Notice::Kind kind, const Fd& descriptor) -> Result<> {
    TRY_LET(copy, duplicate(descriptor.get()));
    successor.post({.kind = kind}, with(std::move(copy)));
    return {};
  };
  TRY(share(Notice::Kind::lock, lock));
  TRY(share(Notice::Kind::control, control));
  for (const Fd& each : listeners) TRY(share(listener, each));
  for (const auto& [hash, each] : current_permits) {
    successor.post({.kind = permit, .id = hash, .text = each.path, .expiry = each.expiry});
  }
  successor.post({.kind = load});
  return {};
}

}  // namespace envd::bridge::reload
