#include "bridge/reload/candidate.hpp"

#include <sys/auxv.h>
#include <sys/wait.h>

#include <array>

#include "base/blocking.hpp"
#include "base/text.hpp"
#include "bridge/reload/inheritance.hpp"

namespace envd::bridge::reload {
namespace {

constexpr Duration longest_step = 20s;

Task<> reap(pid_t pid) {
  auto job = [pid] { ::waitpid(pid, nullptr, 0); };
  co_await blocking(job, Lane::own_thread);
}

}  // namespace

Result<std::unique_ptr<Candidate>> Candidate::start() {
  TRY_LET(arguments, read_process_strings("cmdline"));
  // /proc/self/environ still has the secret variables that were unset to hide them from launchers.
  TRY_LET(variables, read_process_strings("environ"));
  std::erase_if(variables, [](const std::string& entry) { return cut(entry, '=').first == predecessor_variable; });
  variables.push_back(fmt::format("{}=3", predecessor_variable));

  // Unlike /proc/self/exe, this follows a link that has been pointed at another release.
  const std::string path = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  TRY_LET(ends, socket_pair(SOCK_SEQPACKET));
  const std::array descriptors{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, ends[1].get()};
  TRY_LET(pid,
          start_child(contains(path, "/") ? path : "./" + path, arguments, c_strings(variables).data(), descriptors));
  return std::make_unique<Candidate>(pid, std::move(ends[0]));
}

Task<Result<>> Candidate::expect_notice(Notice::Kind kind) {
  Notice notice;
  const auto received = co_await within(longest_step, mailbox_->receive(notice));
  if (!received)
    co_return fail(Code::deadline_exceeded, "the new process was silent for {} ms", to_millis(longest_step));
  if (*received && notice.kind == kind) co_return {};
  if (*received) co_return fail(Code::aborted, "the new process failed: {}", notice.text);
  co_return fail(Code::aborted, "the new process ended without taking over; the bridge's log may say why");
}

std::unique_ptr<Mailbox> Candidate::promote() {
  spawn(reap(child_.release()));
  return std::move(mailbox_);
}

}  // namespace envd::bridge::reload
