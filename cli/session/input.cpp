#include "cli/session/input.hpp"

#include <csignal>

#include "base/secret.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

constexpr std::size_t max_unsent = 1 << 20;
constexpr std::size_t largest_request = 256 << 10;

// The command has ended, closed its stdin, or never had one. As with a pipe, that is not an error of ours.
bool wants_no_input(const Error& error) {
  return error.status != 0 && (error.code == Code::not_found || error.code == Code::internal);
}

}  // namespace

Task<Result<>> InputPump::run(bool to_terminal, std::optional<DetachKey> detach_key) {
  return first_of(read(to_terminal, detach_key), send(to_terminal));
}

Task<Result<>> InputPump::read(bool to_terminal, std::optional<DetachKey> detach_key) {
  const bool from_keyboard = is_terminal(STDIN_FILENO);
  bool is_mid_line = false;
  while (!is_refused_ || detach_key) {
    auto piece = co_await read_from(STDIN_FILENO);
    const int failure = piece ? 0 : piece.error().os_error;
    // A raw terminal gives EOF only when its window closes. Our parent may not forward the SIGHUP, so raise it here.
    if (detach_key && (!piece || piece->empty())) {
      ::kill(::getpid(), SIGHUP);
      co_await forever();
    }
    if (failure == EBADF) break;  // nohup leaves stdin unreadable
    if (failure == EIO && from_keyboard) {
      co_await sleep_for(200ms);  // we are a background job, for now
      continue;
    }
    if (!piece) co_return piece.error().with_context("input was lost");
    if (piece->empty()) break;

    const std::size_t key = detach_key ? detach_key->find_in(*piece) : std::string::npos;
    if (!is_refused_) unsent_.append(*piece, 0, key);
    is_mid_line = !piece->ends_with('\n');
    changed_.notify();
    if (key != std::string::npos) {
      co_await within(1s, until_sent());
      co_return {};
    }
    while (unsent_.size() >= max_unsent) co_await changed_.wait();
  }
  // On a terminal, EOF is Ctrl-D. In the middle of a line the first one only flushes that line, so send two.
  if (to_terminal && !is_refused_) unsent_.append(is_mid_line ? 2 : 1, '\x04');
  has_ended_ = true;
  changed_.notify();
  co_await forever();
  co_return {};
}

Task<Result<>> InputPump::send(bool to_terminal) {
  const msg::ProcessSelector process{.pid = events_.pid()};
  Result<> outcome;
  while (outcome) {
    while (unsent_.empty() && !has_ended_) co_await changed_.wait();
    if (unsent_.empty()) break;
    const std::size_t size = std::min(unsent_.size(), largest_request);
    msg::SendInputRequest request{.process = process, .input = msg::ProcessInput(), .request_id = random_id(26)};
    (to_terminal ? request.input->pty : request.input->in) = unsent_.substr(0, size);
    outcome = co_await deliver("/process.Process/SendInput", request);
    unsent_.erase(0, size);
    changed_.notify();
  }
  if (outcome && !to_terminal) {
    const msg::CloseStdinRequest request{process};
    outcome = co_await deliver("/process.Process/CloseStdin", request);
  }
  if (!outcome && !wants_no_input(outcome.error())) co_return outcome.error().with_context("input was lost");
  is_refused_ = true;
  unsent_.clear();
  changed_.notify();
  co_await forever();
  co_return {};
}

// Retries, since SendInput and CloseStdin are idempotent. There is no timeout, since a command may be slow to read; the
// event stream detects a dead link.
Task<Result<>> InputPump::deliver(std::string_view method, MessageRef request) {
  std::optional<TimePoint> failing_since;
  while (true) {
    co_await events_.until_connected();
    const Empty response;
    auto outcome = co_await unless(events_.until_dropped(), remote_.call(method, request, response));
    if (!outcome) {
      failing_since.reset();
      continue;
    }
    if (*outcome || !is_link_failure(outcome->error())) co_return *outcome;
    if (!failing_since) failing_since = Clock::now();
    if (Clock::now() - *failing_since >= reconnect_timeout_) co_return *outcome;
    co_await sleep_for(50ms);
  }
}

Task<> InputPump::until_sent() {
  while (!unsent_.empty()) co_await changed_.wait();
}

}  // namespace envd::cli
