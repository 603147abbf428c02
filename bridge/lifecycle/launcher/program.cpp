#include "bridge/lifecycle/launcher/program.hpp"

#include <array>

#include "base/blocking.hpp"
#include "base/child.hpp"
#include "base/stream.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t max_output = 1 << 20;
constexpr std::size_t kept_of_errors = 4096;
constexpr Duration time_to_die = 5s;

// Appends what can be read without waiting, up to a bound. Gives whether the pipe is still open.
bool collect(Stream& pipe, std::string& text) {
  std::array<char, 4096> buffer;
  while (text.size() <= max_output) {
    const Transfer got = pipe.try_read(buffer);
    if (got.bytes == 0) return got.would_block();
    text.append(buffer.data(), got.bytes);
  }
  return true;
}

void keep_end(std::string& text) { text.erase(0, text.size() - std::min(text.size(), kept_of_errors)); }

Task<> until_too_much(Stream& pipe, std::string& text) {
  while (collect(pipe, text)) {
    if (text.size() > max_output) co_return;
    co_await pipe.readable();
  }
  co_await forever();
}

Task<> follow_errors(Stream& pipe, std::string& text) {
  while (collect(pipe, text)) {
    keep_end(text);
    co_await pipe.readable();
  }
  co_await forever();
}

}  // namespace

Task<Result<ProgramOutput>> run_program(std::string program, std::string argument, Fd input, Duration limit,
                                        Task<> interruption) {
  CO_TRY_LET(out_pipe, make_pipe());
  CO_TRY_LET(err_pipe, make_pipe());
  std::array<Fd, 3> stdio = {std::move(input), std::move(out_pipe.write), std::move(err_pipe.write)};
  auto job = [program, argument, fds = std::move(stdio)]() {
    return start_child(program, {program, argument}, environ, std::array{fds[0].get(), fds[1].get(), fds[2].get()});
  };
  CO_TRY_LET(pid, co_await blocking(job));
  Child child(pid);

  Stream out(std::move(out_pipe.read));
  Stream err(std::move(err_pipe.read));
  ProgramOutput output;
  Task<> overflow = first_of(until_too_much(out, output.out), follow_errors(err, output.err));
  const TimePoint deadline = Clock::now() + limit;
  Task<> stop = first_of(sleep_until(deadline), std::move(interruption));
  const bool exited = co_await unless(first_of(std::move(overflow), std::move(stop)), child.exited());
  if (!exited) {
    // Wait for the exit, so that the caller's cleanup does not race with the program.
    child.kill();
    co_await within(time_to_die, child.exited());
  }
  collect(out, output.out);
  collect(err, output.err);
  keep_end(output.err);
  if (output.out.size() > max_output) co_return fail(Code::internal, "it printed more than {} bytes", max_output);
  if (!exited && Clock::now() < deadline) co_return fail(Code::canceled, "it was interrupted");
  if (!exited)
    co_return fail(Code::deadline_exceeded, "it did not finish in {} ms (see --launcher-timeout)", to_millis(limit));
  output.wait_status = child.reap();
  co_return std::move(output);
}

}  // namespace envd::bridge
