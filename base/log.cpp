#include "base/log.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <mutex>
#include <string>
#include <utility>

#include "base/json_writer.hpp"
#include "base/time.hpp"
#include "base/utf8.hpp"

namespace envd::log {
namespace {

constexpr std::size_t queue_limit = 128 << 10;
constexpr std::size_t longest_value = 1024;

std::atomic<Level> least_level = Level::info;

struct Output {
  std::mutex mutex;
  std::string queued;
  std::int64_t dropped = 0;
  bool held = false;
  std::function<void(std::string_view)> copy;

  void flush() {
    pollfd ready{STDERR_FILENO, POLLOUT, 0};
    // A pipe that polls as writable takes PIPE_BUF bytes without blocking.
    while (!held && !queued.empty() && ::poll(&ready, 1, 0) == 1) {
      const ssize_t written = ::write(STDERR_FILENO, queued.data(), std::min<std::size_t>(queued.size(), PIPE_BUF));
      if (written <= 0) break;
      queued.erase(0, written);
    }
  }
};

// Never destroyed: pool threads may log while the program exits.
Output& output() {
  static auto* const instance = new Output;
  return *instance;
}

}  // namespace

void write(Level level, std::string_view message, Fields fields) {
  if (level < least_level) return;
  constexpr std::array<std::string_view, 4> level_names{"debug", "info", "warn", "error"};
  std::string line;
  JsonWriter json(line);
  json.begin_object().member("timestamp", to_rfc3339(Timestamp::now()));
  json.member("level", level_names[static_cast<std::size_t>(level)]).member("message", message);
  for (const Field& field : fields) {
    if (field.is_number) {
      json.member(field.name, field.number);
    } else {
      json.member(field.name, field.text.substr(0, longest_value));
    }
  }
  line = printable_json(line);

  Output& out = output();
  const std::lock_guard lock(out.mutex);
  out.flush();
  const bool fits = out.queued.size() + line.size() < queue_limit;
  if (fits && out.dropped > 0) json.member("lines_dropped_before", std::exchange(out.dropped, 0));
  json.end_object();
  if (out.copy) out.copy(line);
  if (fits) {
    out.queued.append(line).push_back('\n');
    out.flush();
  } else {
    ++out.dropped;
  }
}

void set_level(Level least) { least_level = least; }

void hold(bool held) {
  const std::lock_guard lock(output().mutex);
  output().held = held;
  output().flush();
}

void tee(std::function<void(std::string_view)> copy) {
  const std::lock_guard lock(output().mutex);
  output().copy = std::move(copy);
}

}  // namespace envd::log
