#include "bridge/reload/control.hpp"

#include <sys/stat.h>

#include "base/counted.hpp"
#include "base/log.hpp"
#include "base/task_group.hpp"
#include "rpc/channel.hpp"
#include "rpc/socket.hpp"

namespace envd::bridge::reload {
namespace {

constexpr Duration time_to_ask = 5s;

// The `reload` command that sends this may be of a later release than the bridge.
struct Question {
  Duration wait{};
  void describe(Fields& f) { f.add(1, "wait", wait); }
};

struct Answer {
  std::string error;
  void describe(Fields& f) { f.bytes(1, "error", error); }
};

// Uses /proc/self/fd, since the directory's path may be too long for sun_path.
Address control_socket(const Fd& directory) {
  return {.kind = Address::Kind::unix_socket, .host = fmt::format("/proc/self/fd/{}/control.sock", directory.get())};
}

class Control {
 public:
  explicit Control(Reload reload) : reload_(std::move(reload)) {}

  Task<> run(Fd listener) { return first_of(accept_all(std::move(listener)), replaced_.next()); }

 private:
  Task<> accept_all(Fd socket) {
    for (Pollable listener(std::move(socket));;) {
      co_await listener.readable();
      Result<Accepted> accepted = accept_from(listener.fd());
      if (accepted) callers_.spawn(serve(std::move(*accepted)));
      if (!accepted) co_await sleep_for(100ms);
    }
  }

  Task<> serve(Accepted accepted) {
    Channel caller(std::move(accepted.socket));
    Question question;
    const auto asked = co_await within(time_to_ask, caller.receive(question));
    if (!asked || !*asked) co_return;
    const auto outcome = co_await unless(caller.until_closed(), reload_for(accepted.peer.uid, question.wait));
    const Answer answer{outcome && !*outcome ? outcome->error().message : ""};
    if (!outcome) log::info("not reloaded, since the caller left");
    if (!answer.error.empty()) log::error("not reloaded", {{"error", answer.error}});
    (void)co_await caller.send(answer);
    if (outcome && *outcome) replaced_.notify();
  }

  Task<Result<>> reload_for(uid_t caller, Duration wait) {
    if (caller != 0 && caller != ::geteuid()) {
      co_return fail(Code::permission_denied, "only root and the bridge's own account may reload it");
    }
    if (reloads_ > 0 || is_replaced_) co_return fail(Code::aborted, "another reload is under way");
    const Counted under_way(reloads_);
    CO_TRY(co_await reload_(wait));
    is_replaced_ = true;
    co_return {};
  }

  Reload reload_;
  std::size_t reloads_ = 0;
  bool is_replaced_ = false;
  Event replaced_;
  TaskGroup callers_;
};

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
  Control control(std::move(reload));
  co_await control.run(std::move(*copy));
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
