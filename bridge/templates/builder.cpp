#include "bridge/templates/builder.hpp"

#include <array>

#include "base/blocking.hpp"
#include "base/child.hpp"
#include "base/line_splitter.hpp"
#include "base/log.hpp"
#include "base/stream.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t longest_line = 256 << 10;
constexpr Duration time_to_clean_up = 30s;

Task<> for_each_line(Fd pipe, std::function<void(std::string_view)> visit) {
  Stream stream(std::move(pipe));
  LineSplitter lines;
  std::array<char, 4096> buffer;
  while (true) {
    const Result<std::size_t> count = co_await stream.read(buffer);
    if (!count || *count == 0) co_return;
    std::string_view piece(buffer.data(), *count);
    while (const std::optional<std::string> line = lines.next(piece)) visit(*line);
    if (lines.held() > longest_line) lines = {};
    co_await share_loop();
  }
}

// EOF on stdin stops the builder, so it also stops if the bridge crashes.
Task<> supervise(Fd pipe, std::string request, Task<> cancellation) {
  auto input = std::make_unique<Stream>(std::move(pipe));
  request += '\n';
  (void)co_await within(time_to_clean_up, input->write(request));
  co_await cancellation;
  input.reset();
  co_await sleep_for(time_to_clean_up);
}

}  // namespace

Task<Result<>> run_builder(std::string program, std::string verb, std::string request,
                           std::function<void(const LogEntry&)> on_entry, Task<> cancellation) {
  CO_TRY_LET(in, make_pipe());
  CO_TRY_LET(out, make_pipe());
  CO_TRY_LET(err, make_pipe());
  std::array<Fd, 3> stdio = {std::move(in.read), std::move(out.write), std::move(err.write)};
  auto job = [program, verb, fds = std::move(stdio)] {
    return start_child(program, {program, verb}, environ, std::array{fds[0].get(), fds[1].get(), fds[2].get()});
  };
  CO_TRY_LET(pid, co_await blocking(job));
  Child child(pid);

  std::string failure = "the builder ended unexpectedly; see the bridge's log";
  const auto on_output = [&](std::string_view line) {
    Result<LogEntry> entry = LogEntry::parse(line);
    if (entry && entry->level == "error") failure = entry->message;
    if (entry) on_entry(*entry);
  };
  const auto on_errors = [](std::string_view line) { log::info("builder said", {{"stderr", line}}); };
  Task<> reading = both(for_each_line(std::move(out.read), on_output), for_each_line(std::move(err.read), on_errors));
  reading.start();

  co_await first_of(child.exited(), supervise(std::move(in.write), std::move(request), std::move(cancellation)));
  child.kill();  // the whole process group, since leftover children may hold the pipes
  co_await child.exited();
  co_await within(time_to_clean_up, std::move(reading));
  if (child.reap() != 0) co_return Error(Code::internal, failure);
  co_return {};
}

}  // namespace envd::bridge
