#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "base/task_group.hpp"
#include "base/text.hpp"
#include "rpc/connect/frame.hpp"
#include "rpc/messages/process.hpp"
#include "target.hpp"

namespace envd::bench {
namespace {

msg::StartRequest start_request(const Job& job) {
  return {.process = msg::ProcessConfig{job.operands.at(0), {job.operands.begin() + 1, job.operands.end()}},
          .has_stdin = false};
}

Task<Result<>> send_start(const Target& target, http::Client& client, const msg::StartRequest& request) {
  const std::string_view type = target.codec == Codec::json ? "application/connect+json" : "application/connect+proto";
  const std::string frame = rpc::make_frame(target.codec, request, {});
  co_return co_await client.send(target.head("POST", "/process.Process/Start", type), frame);
}

// The events of a Start, for the measures that look at each.
class Events {
 public:
  explicit Events(Connection connection) : client_(std::move(connection)) {}

  static Task<Result<std::unique_ptr<Events>>> start(const Target& target, msg::StartRequest request) {
    CO_TRY_LET(client, co_await target.connect());
    CO_TRY(co_await send_start(target, *client, request));
    CO_TRY(co_await client->read_head());
    co_return std::make_unique<Events>(std::move(client));
  }

  Task<Result<msg::ProcessEvent>> next() {
    while (true) {
      CO_TRY_LET(frame, frames_.feed(unparsed_));
      if (frame) {
        msg::EventResponse response;
        CO_TRY(decode_json(frame->payload, response));
        if (!response.event) co_return fail(Code::internal, "the stream ended: {}", frame->payload);
        co_return std::move(*response.event);
      }
      CO_TRY_LET(piece, co_await client_->read_body(4096));
      if (piece.empty()) co_return fail(Code::internal, "the stream was cut");
      unparsed_ = piece;
    }
  }

 private:
  Connection client_;
  rpc::FrameParser frames_{1 << 20};
  std::string_view unparsed_;
};

// Decoding a flood would measure us, so this checks its size, and that it ends in a clean exit.
Task<Result<>> run_once(const Job& job, http::Client& client, const msg::StartRequest& request) {
  constexpr std::size_t tail_size = 128;
  CO_TRY(co_await send_start(job.target, client, request));
  CO_TRY(co_await client.read_head());
  std::uint64_t size = 0;
  std::string tail;
  while (true) {
    CO_TRY_LET(piece, co_await client.read_body());
    if (piece.empty()) break;
    size += piece.size();
    tail = tail.substr(tail.size() - std::min(tail.size(), tail_size));
    tail += piece.substr(piece.size() - std::min(piece.size(), tail_size));
  }
  if (size >= job.size && contains(tail, "exit status 0") && tail.ends_with("{}")) co_return {};
  co_return fail(Code::internal, "after {} bytes, the command ended with {}", size, tail);
}

Task<Result<>> run_share(const Job& job, std::size_t& left, Samples& samples) {
  const msg::StartRequest request = start_request(job);
  CO_TRY_LET(client, co_await job.target.connect());
  while (left > 0) {
    --left;
    const TimePoint began = Clock::now();
    CO_TRY(co_await run_once(job, *client, request));
    samples.push_back(Clock::now() - began);
  }
  co_return {};
}

Task<Result<>> hold_one(const Job& job, std::vector<std::unique_ptr<Events>>& held, Samples& samples) {
  const TimePoint began = Clock::now();
  CO_TRY_LET(events, co_await Events::start(job.target, start_request(job)));
  CO_TRY(co_await events->next());
  held.push_back(std::move(events));
  samples.push_back(Clock::now() - began);
  co_return {};
}

Task<> keep_failure(Task<Result<>> task, Result<>& outcome) {
  Result<> own = co_await task;
  if (!own) outcome = std::move(own);
}

Result<pid_t> spawn_operands(const Job& job, int output) {
  std::vector<char*> argv;
  argv.reserve(job.operands.size() + 1);
  for (const std::string& word : job.operands) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return os_error(error, "run '{}'", argv[0]);
  return pid;
}

Task<Result<>> until_healthy(const Target& target) {
  while (true) {
    auto client = co_await target.connect();
    if (client) {
      CO_TRY(co_await (*client)->send(target.head("GET", "/health")));
      CO_TRY(co_await Target::discard_answer(**client));
      co_return {};
    }
    co_await sleep_for(50us);
  }
}

}  // namespace

Task<Result<>> run_commands(const Job& job, Samples& samples) {
  Result<> outcome;
  std::size_t left = job.count;
  TaskGroup group;
  for (std::size_t i = 0; i < job.parallel; ++i) group.spawn(keep_failure(run_share(job, left, samples), outcome));
  co_await group.until_empty();
  co_return outcome;
}

Task<Result<>> hold_commands(const Job& job, Samples& samples) {
  Result<> outcome;
  std::vector<std::unique_ptr<Events>> held;
  TaskGroup group;
  for (std::size_t i = 0; i < job.count; ++i) group.spawn(keep_failure(hold_one(job, held, samples), outcome));
  co_await group.until_empty();
  CO_TRY(outcome);
  CO_TRY(write_all(STDOUT_FILENO, "holding\n"));
  CO_TRY(read_all(STDIN_FILENO, 1024));
  co_return {};
}

Task<Result<>> echo_keys(const Job& job, Samples& samples) {
  msg::StartRequest request = start_request(job);
  request.pty = msg::Pty{msg::Size{80, 24}};
  CO_TRY_LET(events, co_await Events::start(job.target, std::move(request)));
  CO_TRY_LET(started, co_await events->next());
  CO_TRY(co_await events->next());  // the command says when its terminal is raw
  CO_TRY_LET(keyboard, co_await job.target.connect());
  const msg::ProcessSelector terminal{.pid = started.start->pid};
  const msg::SendInputRequest key{terminal, msg::ProcessInput{.pty = "x"}};
  while (samples.size() < job.count) {
    co_await sleep_for(1ms);
    const TimePoint began = Clock::now();
    CO_TRY(co_await job.target.call(*keyboard, "/process.Process/SendInput", key));
    CO_TRY_LET(echo, co_await events->next());
    if (!echo.data || echo.data->pty != "x") co_return fail(Code::internal, "not the echo: {}", to_json(echo));
    samples.push_back(Clock::now() - began);
  }
  const msg::SendSignalRequest kill{terminal, msg::Signal{SIGKILL}};
  CO_TRY(co_await job.target.call(*keyboard, "/process.Process/SendSignal", kill));
  co_return {};
}

Task<Result<>> list_commands(const Job& job, Samples& samples) {
  CO_TRY_LET(client, co_await job.target.connect());
  for (const Empty request; samples.size() < job.count;) {
    const TimePoint began = Clock::now();
    CO_TRY(co_await job.target.call(*client, "/process.Process/List", request));
    samples.push_back(Clock::now() - began);
  }
  co_return {};
}

Task<Result<>> spawn_directly(const Job& job, Samples& samples) {
  std::string buffer(64 << 10, '\0');
  while (samples.size() < job.count) {
    const TimePoint began = Clock::now();
    CO_TRY_LET(pipe, make_pipe());
    CO_TRY_LET(pid, spawn_operands(job, pipe.write.get()));
    pipe.write = Fd();
    while (::read(pipe.read.get(), buffer.data(), buffer.size()) > 0) {
    }
    ::waitpid(pid, nullptr, 0);
    samples.push_back(Clock::now() - began);
  }
  co_return {};
}

Task<Result<>> start_server(const Job& job, Samples& samples) {
  CO_TRY_LET(nowhere, open_at(AT_FDCWD, "/dev/null", O_WRONLY));
  while (samples.size() < job.count) {
    const TimePoint began = Clock::now();
    CO_TRY_LET(pid, spawn_operands(job, nowhere.get()));
    auto healthy = co_await within(10s, until_healthy(job.target));
    samples.push_back(Clock::now() - began);
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
    if (!healthy) co_return fail(Code::deadline_exceeded, "the server did not answer");
    CO_TRY(*healthy);
  }
  co_return {};
}

}  // namespace envd::bench
