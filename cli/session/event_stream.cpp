#include "cli/session/event_stream.hpp"

#include <algorithm>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "cli/listing.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

// Shorter, since a peer that accepts connections and never answers is more likely a wrong address than a bad link.
constexpr Duration reconnect_timeout_before_start = 5s;
constexpr Duration usual_silence = 15s;
constexpr Duration shortest_silence = 3s;

std::int64_t size_of(const msg::DataEvent& data) {
  const auto size = [](const std::optional<std::string>& bytes) { return bytes ? std::ssize(*bytes) : 0; };
  return size(data.out) + size(data.err) + size(data.pty);
}

}  // namespace

msg::ProcessSelector parse_selector(const std::string& text) {
  if (const auto pid = parse_integer<std::uint32_t>(text)) return {.pid = pid};
  return {.tag = text};
}

bool is_link_failure(const Error& error) {
  if (error.status == 0) return error.code != Code::invalid_argument;
  // 502-504: a bridge cannot reach the guest. 409: the guest is being paused. `aborted`: the agent dropped a slow
  // reader.
  return (error.status >= 502 && error.status <= 504) || error.status == 409 || error.code == Code::aborted;
}

EventStream::EventStream(Remote& remote, Subject subject, Duration reconnect_timeout)
    : remote_(remote),
      subject_(std::move(subject)),
      reconnect_timeout_(reconnect_timeout),
      longest_silence_(reconnect_timeout > 0s ? std::clamp(reconnect_timeout, shortest_silence, usual_silence)
                                              : usual_silence) {
  if (auto* start = std::get_if<msg::StartRequest>(&subject_)) start->request_id = random_id(26);
}

Task<Result<>> EventStream::open() {
  CO_TRY_LET(connection, co_await remote_.connect());
  connection_ = std::move(connection);
  has_dialled_ = true;
  http::Headers headers = remote_.headers();
  headers.add("Keepalive-Ping-Interval", std::to_string(longest_silence_ / 3s));

  const auto* start = std::get_if<msg::StartRequest>(&subject_);
  call_.emplace(*connection_, start ? "/process.Process/Start" : "/process.Process/Connect", std::move(headers));
  msg::ConnectRequest resume{.offset = offset_};
  if (!start) resume.process = std::get<msg::ProcessSelector>(subject_);
  const MessageRef request = start ? MessageRef(*start) : MessageRef(resume);
  // Ignore write errors: the next read reports them too, or returns a more useful error response.
  static_cast<void>(co_await call_->send(request));
  static_cast<void>(co_await call_->finish());
  co_return {};
}

Task<Result<msg::ProcessEvent>> EventStream::read() {
  if (!call_) CO_TRY(co_await open());
  msg::EventResponse response;
  CO_TRY_LET(has_more, co_await call_->next(response));
  if (!has_more) co_return fail(Code::canceled, "the stream ended before the command did");
  co_return std::move(response.event).value_or(msg::ProcessEvent());
}

Task<Result<>> EventStream::recover(Error cause) {
  call_.reset();
  connection_.reset();
  remote_.drop_idle_connections();
  is_connected_ = false;
  changed_.notify();

  const bool is_first_answer = pid_ == 0 && !down_since_ && cause.status != 0;
  if (!has_dialled_ || is_first_answer || !is_link_failure(cause)) co_return cause;
  if (!down_since_) {
    down_since_ = Clock::now();
    if (reconnect_timeout_ > 0s) co_return {};  // retry at once: the agent holds limited output with no reader
  }
  const Duration down_for = Clock::now() - *down_since_;
  if (down_for >= (pid_ == 0 ? std::min(reconnect_timeout_, reconnect_timeout_before_start) : reconnect_timeout_)) {
    co_return cause.with_context("lost the link to the agent");
  }
  // Warn only on a terminal: a program would take our stderr for the command's.
  if (down_for > 1s && is_terminal(STDERR_FILENO) && !std::exchange(has_warned_, true)) {
    note(fmt::format("[envd: the link is down; trying for {}]", format_age(reconnect_timeout_)));
  }
  co_await sleep_for(std::clamp<Duration>(down_for / 2, 20ms, 500ms));
  co_return {};
}

Task<Result<msg::ProcessEvent>> EventStream::next() {
  while (true) {
    auto outcome = co_await within(longest_silence_, read());
    if (!outcome) outcome.emplace(fail(Code::deadline_exceeded, "no answer for {}", format_age(longest_silence_)));
    if (!*outcome) {
      CO_TRY(co_await recover(outcome->error()));
      continue;
    }
    msg::ProcessEvent& event = **outcome;
    if (event.start) {
      if (std::exchange(has_warned_, false)) note("[envd: the link is back]");
      is_connected_ = true;
      down_since_.reset();
      changed_.notify();
      if (pid_ != 0) continue;
      pid_ = event.start->pid;
      subject_ = msg::ProcessSelector{.pid = pid_};
    } else if (event.data) {
      offset_ += size_of(*event.data);
    } else if (event.gap) {
      if (event.gap->bytes < 0 || event.gap->bytes > (std::int64_t{1} << 62) - offset_) {
        co_return fail(Code::invalid_argument, "the agent reported an impossible gap in the output");
      }
      offset_ += event.gap->bytes;
    } else if (!event.end) {
      continue;
    }
    co_return std::move(event);
  }
}

Task<> EventStream::until_connected() {
  while (!is_connected_) co_await changed_.wait();
}

Task<> EventStream::until_dropped() {
  // Wait for any change, not for a state: the link may be back before this task resumes.
  if (is_connected_) co_await changed_.wait();
}

}  // namespace envd::cli
