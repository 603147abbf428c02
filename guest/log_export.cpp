#include "guest/log_export.hpp"

#include <deque>
#include <mutex>

#include "base/json_writer.hpp"
#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"

namespace envd::guest {
namespace {

constexpr std::size_t queue_limit = 1 << 20;
constexpr Duration timeout = 10s;

}  // namespace

Result<Url> parse_url(std::string_view text) {
  constexpr std::string_view scheme = "http://";
  text = trim(text);
  if (!equals_ignoring_case(text.substr(0, scheme.size()), scheme) || words(text).size() != 1) {
    return fail(Code::invalid_argument, "the URL must be http://IP[:PORT]/PATH");
  }
  const auto [host, path] = cut(text.substr(scheme.size()), '/');
  const bool has_port = contains(host, ":") && !host.ends_with(']');
  TRY_LET(address, Address::parse(fmt::format("tcp://{}{}", host, has_port ? "" : ":80")));
  return Url{address, std::string(host), fmt::format("/{}", path)};
}

struct LogExporter::Queue {
  // Returns whether the queue was empty.
  bool push(std::string_view line) {
    const std::lock_guard lock(mutex);
    const bool was_empty = waiting.empty();
    size += waiting.emplace_back(line).size();
    for (; size > queue_limit; waiting.pop_front()) size -= waiting.front().size();
    return was_empty;
  }

  std::optional<std::string> pop() {
    const std::lock_guard lock(mutex);
    if (waiting.empty()) return std::nullopt;
    std::string line = std::move(waiting.front());
    waiting.pop_front();
    size -= line.size();
    return line;
  }

  std::mutex mutex;
  std::deque<std::string> waiting;
  std::size_t size = 0;
  Event filled;  // used only on the loop thread
};

LogExporter::LogExporter() : queue_(std::make_shared<Queue>()) {
  log::tee([queue = queue_](std::string_view line) {
    if (queue->push(line)) post_to_loop([queue] { queue->filled.notify(); });
  });
}

LogExporter::~LogExporter() { log::tee({}); }

void LogExporter::direct(const Metadata& metadata) {
  // After a resume, any request in flight is on a connection to the previous host.
  sender_.cancel();
  connection_.reset();
  if (metadata.log_url.empty()) return;
  auto url = parse_url(metadata.log_url);
  if (!url) {
    log::warn("cannot export the log", {{"error", url.error().message}});
    return;
  }
  collector_ = std::move(*url);
  labels_.clear();
  JsonWriter json(labels_);
  json.begin_object().member("logger", "envd");
  json.member("instanceID", metadata.sandbox_id).member("envID", metadata.template_id).end_object();
  sender_.spawn(send_all());
}

Task<> LogExporter::send_all() {
  bool failing = false;
  while (true) {
    auto line = queue_->pop();
    if (!line) {
      connection_.reset();
      co_await queue_->filled.wait();
      continue;
    }
    auto sent = co_await within(timeout, send(std::move(*line)));
    if (!sent) sent.emplace(fail(Code::deadline_exceeded, "the collector does not answer"));
    // Warn once per outage: each warning is itself a log line to export.
    if (!*sent && !failing) log::warn("cannot export the log", {{"error", sent->error().message}});
    failing = !*sent;
    if (failing) connection_.reset();
    co_await share_loop();
  }
}

Task<Result<>> LogExporter::send(std::string line) {
  if (!connection_ || !connection_->reusable()) {
    CO_TRY_LET(opened, co_await http::Client::open(collector_->address, timeout));
    connection_ = std::move(opened);
  }
  line.back() = ',';
  line.append(labels_, 1);
  http::RequestHead head{"POST", collector_->target};
  head.headers.add("Host", collector_->host);
  head.headers.add("Content-Type", "application/json");
  CO_TRY_LET(answer, co_await connection_->fetch(std::move(head), line, 64 << 10));
  if (answer.head.status / 100 != 2) co_return fail(Code::unavailable, "status {}", answer.head.status);
  co_return {};
}

}  // namespace envd::guest
