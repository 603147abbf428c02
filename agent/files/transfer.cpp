#include "agent/files/transfer.hpp"

#include "base/buffer.hpp"
#include "base/handover.hpp"
#include "base/text.hpp"
#include "fs/copy.hpp"

namespace envd::agent {
namespace {

// A body up to this size is read first, so that its job holds no thread while the client is slow.
constexpr std::size_t small_body = 128 << 10;
constexpr std::size_t splice_size = 1 << 20;

Result<bool> is_gzip(const http::Headers& headers) {
  const std::string encoding = to_lower(headers.get("Content-Encoding"));
  if (encoding.empty() || encoding == "identity") return false;
  if (encoding == "gzip" || encoding == "x-gzip") return true;
  return fail(Code::invalid_argument, "unsupported Content-Encoding '{}'; use gzip or identity", encoding);
}

// Completes when an upgrade asks for a pause, provided that no bytes are in flight from the connection to the pipe.
Task<> until_suspendable(const http::Http1Exchange& exchange) {
  co_await handover::until_pausing();
  if (exchange.is_copying_to_pipe()) co_await forever();
}

// Returns only if reading the body fails. Otherwise it waits for ever, so that the job's result is used.
Task<Result<std::string>> feed(http::Http1Exchange& exchange, Fd write_end, BodyProgress& progress, bool may_suspend) {
  {
    Stream pipe(std::move(write_end));
    while (!progress.body_is_whole) {
      std::optional<Result<std::size_t>> moved;
      if (!may_suspend || !handover::is_pausing()) {
        Task<> interruption = may_suspend ? until_suspendable(exchange) : forever();
        moved = co_await unless(std::move(interruption), exchange.splice_body(pipe, splice_size));
      }
      progress.is_suspended = !moved;
      if (!moved || (!*moved && moved->error().os_error == EPIPE && moved->error().code != Code::canceled)) break;
      CO_TRY(*moved);
      progress.body_is_whole = **moved == 0;
    }
  }
  co_await forever();
  co_return std::string();
}

Task<Result<std::string>> run_on_pipe(http::Http1Exchange& exchange, BodyJob job,
                                      std::shared_ptr<BodyProgress> progress, bool may_suspend) {
  CO_TRY_LET(pipe, fs::make_wide_pipe());
  auto from_pipe = [job = std::move(job), read_end = std::move(pipe.read), progress] {
    fs::DescriptorInput input(read_end.get(), &progress->body_is_whole);
    return job(input, *progress);
  };
  auto feeding = feed(exchange, std::move(pipe.write), *progress, may_suspend);
  co_return co_await first_of(blocking(from_pipe, Lane::transfer), std::move(feeding));
}

Task<Result<std::string>> run_on_body(http::Http1Exchange& exchange, BodyJob job, WhileSuspended while_suspended) {
  CO_TRY_LET(gzip, is_gzip(exchange.request().headers));
  const auto progress = std::make_shared<BodyProgress>();
  const CancelOnExit cancel(progress->cancelled);
  if (gzip) {
    job = [plain_job = std::move(job)](fs::Input& raw, const BodyProgress& state) {
      fs::GunzipInput plain(raw);
      return plain_job(plain, state);
    };
  }

  if (exchange.body_size().value_or(small_body + 1) <= small_body) {
    CO_TRY_LET(body, co_await exchange.read_whole_body(small_body));
    auto from_memory = [job = std::move(job), data = std::move(body), progress] {
      fs::MemoryInput input(data);
      return job(input, *progress);
    };
    co_return co_await blocking(from_memory);
  }
  for (;; progress->is_suspended = false) {
    auto outcome = co_await run_on_pipe(exchange, job, progress, while_suspended && !gzip);
    if (outcome || !progress->was_suspended(outcome.error())) co_return outcome;
    co_await while_suspended();
  }
}

}  // namespace

void begin_streaming(http::Http1Exchange& exchange, const http::Headers& headers) {
  if (exchange.status() != 0) return;
  for (const auto& [name, value] : headers) exchange.response_headers().add(name, value);
  exchange.begin(200);
}

Task<Result<>> answer_from_body(http::Http1Exchange& exchange, BodyJob job, WhileSuspended while_suspended) {
  CO_TRY_LET(answer, co_await run_on_body(exchange, std::move(job), std::move(while_suspended)));
  exchange.respond(answer.empty() ? 204 : 200, answer.empty() ? "" : "application/json", answer);
  co_return {};
}

Task<Result<>> answer_from_pipe(http::Http1Exchange& exchange, http::Headers headers, PipeJob job) {
  CO_TRY_LET(ends, fs::make_wide_pipe());
  Stream pipe(std::move(ends.read));
  auto produce = [job = std::move(job), write_end = std::move(ends.write)] { return job(write_end.get()); };
  auto producing = blocking(produce, Lane::transfer);
  producing.start();

  Buffer buffer;
  while (true) {
    CO_TRY_LET(size, co_await pipe.read(buffer.space()));
    if (size == 0) break;
    begin_streaming(exchange, headers);
    CO_TRY(co_await exchange.write(buffer.first(size)));
  }
  CO_TRY(co_await producing);
  begin_streaming(exchange, headers);
  exchange.finish();
  co_return {};
}

}  // namespace envd::agent
