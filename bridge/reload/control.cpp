#include "bridge/reload/control.hpp"

#include <sys/stat.h>

#include "base/log.hpp"
#include "rpc/channel.hpp"
#include "rpc/socket.hpp"

namespace envd::bridge::reload {
namespace {

constexpr Duration time_to_ask = 5s;

// The command may be of a later release than the bridge.
struct Question {
  Duration wait{};
  void describe(Fields& f) { f.add(1, "wait", wait); }
};

struct Answer {
  std::string error;
  void describe(Fields& f) { f.bytes(1, "error", error); }
};

// By way of a descriptor, since the directory's path may be too long for a socket's.
Address control_socket(const Fd& directory) {
  return {.kind = Address::Kind::unix_socket, .host = fmt::format("/proc/self/fd/{}/control.sock", directory.get())};
}

Task<bool> serve_one(Accepted accepted, const Reload& reload) {
  Channel caller(std::move(accepted.socket));
  Question question;
  Result<> outcome = fail(Code::permission_denied, "only root and the bridge's own account may reload it");
  if (accepted.peer.uid == 0 || accepted.peer.uid == ::geteuid()) {
    const auto asked = co_await within(time_to_ask, caller.receive(question));
    if (!asked || !*asked) co_return false;
    outcome = co_await reload(question.wait);
    if (!outcome) log::error("not reloaded", {{"error", outcome.error().message}});
  }
  const Answer answer{outcome ? "" : outcome.error().message};
  (void)co_await caller.send(answer);
  co_return static_cast<bool>(outcome);
}

}  // namespace

Result<Fd> listen_for_reloads(const std::string& state_directory) {
  TRY_LET(directory, open_at(AT_FDCWD, state_directory, O_PATH | O_DIRECTORY));
  const Address address = control_socket(directory);
  TRY_LET(listener, listen_on(address));
  ::chmod(address.host.c_str(), 0600);
  return std::move(listener);
}

Task<> serve_reloads(int listener, Reload reload) {
  Result<Fd> copy = duplicate(listener);
  if (!copy) co_await forever();
  Pollable callers(std::move(*copy));
  for (bool is_replaced = false; !is_replaced;) {
    co_await callers.readable();
    Result<Accepted> accepted = accept_from(callers.fd());
    if (accepted) is_replaced = co_await serve_one(std::move(*accepted), reload);
    if (!accepted) co_await sleep_for(100ms);
  }
}

Task<Result<>> ask_to_reload(std::string state_directory, Duration wait) {
  CO_TRY_LET(directory, open_at(AT_FDCWD, state_directory, O_PATH | O_DIRECTORY));
  auto stream = co_await dial(control_socket(directory), time_to_ask);
  if (!stream) {
    co_return fail(Code::unavailable, "no bridge that can reload answers in '{}': {}", state_directory,
                   os_error(stream.error().os_error, "control.sock").message);
  }
  Channel bridge((*stream)->exchange(Fd()));
  const Question question{wait};
  Answer answer;
  const auto answered = co_await bridge.ask(question, answer);
  if (!answered) co_return fail(Code::aborted, "the bridge stopped during the reload");
  if (!answer.error.empty()) co_return fail(Code::aborted, "{}; the old process serves on", answer.error);
  co_return {};
}

}  // namespace envd::bridge::reload
