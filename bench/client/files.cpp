#include "rpc/http/url.hpp"
#include "rpc/messages/filesystem.hpp"
#include "target.hpp"

namespace envd::bench {
namespace {

std::string file_url(std::string_view path) { return "/files?username=root&path=" + http::percent_encode(path); }

Task<Result<>> expect_at_least(std::uint64_t least, Task<Result<std::uint64_t>> answer) {
  CO_TRY_LET(size, co_await answer);
  if (size < least) co_return fail(Code::internal, "the answer has {} bytes, not {}", size, least);
  co_return {};
}

}  // namespace

Task<Result<>> upload(const Job& job, Samples& samples) {
  const std::string piece(std::min<std::size_t>(job.size, 256 << 10), 'u');
  CO_TRY_LET(client, co_await job.target.connect());
  for (std::size_t i = 0; i < job.count; ++i) {
    const std::string path =
        job.count == 1 ? job.operands.at(0) : fmt::format("{}/{}/{}", job.operands.at(0), i / 100, i);
    const TimePoint began = Clock::now();
    client->begin(job.target.head("POST", file_url(path), "application/octet-stream"), job.size);
    for (std::size_t left = job.size; left > 0; left -= std::min(left, piece.size())) {
      CO_TRY(co_await client->write(std::string_view(piece).substr(0, left)));
    }
    CO_TRY(co_await client->finish());
    CO_TRY(co_await Target::discard_answer(*client));
    samples.push_back(Clock::now() - began);
  }
  co_return {};
}

Task<Result<>> download(const Job& job, Samples& samples) {
  CO_TRY_LET(client, co_await job.target.connect());
  while (samples.size() < job.count) {
    const TimePoint began = Clock::now();
    CO_TRY(co_await client->send(job.target.head("GET", file_url(job.operands.at(0)))));
    CO_TRY(co_await expect_at_least(job.size, Target::discard_answer(*client)));
    samples.push_back(Clock::now() - began);
  }
  co_return {};
}

Task<Result<>> list_directory(const Job& job, Samples& samples) {
  const msg::ListDirRequest request{job.operands.at(0)};
  CO_TRY_LET(client, co_await job.target.connect());
  while (samples.size() < job.count) {
    const TimePoint began = Clock::now();
    CO_TRY(co_await expect_at_least(job.size, job.target.call(*client, "/filesystem.Filesystem/ListDir", request)));
    samples.push_back(Clock::now() - began);
  }
  co_return {};
}

}  // namespace envd::bench
