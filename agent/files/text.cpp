// ReadLines, Edit, Glob and Grep
#include <algorithm>

#include "agent/files/convert.hpp"
#include "agent/files/handlers.hpp"
#include "agent/files/transfer.hpp"
#include "base/blocking.hpp"
#include "fs/edit.hpp"
#include "fs/read_lines.hpp"
#include "search/glob.hpp"
#include "search/grep.hpp"

namespace envd::agent {
namespace {

constexpr std::uint32_t default_bytes = 256 << 10;
constexpr std::uint32_t max_bytes = 4 << 20;
constexpr std::uint32_t max_context_lines = 200;

std::uint32_t or_default(std::uint32_t value, std::uint32_t usual) { return value == 0 ? usual : value; }

std::size_t bytes_allowed(std::uint32_t asked) {
  return std::clamp<std::size_t>(or_default(asked, default_bytes), 16, max_bytes);
}

// Runs a job that may take long, and sets its cancel flag when the call ends. `answer_bytes` estimates the size of the
// response, for the memory budget.
using Job = std::function<Result<>(const fs::Caller&, const fs::Cancelled&)>;
Task<Result<>> run_job(Call& call, std::size_t answer_bytes, Job work) {
  CO_TRY_LET(caller, caller_of(call));
  Charge charge;
  CO_TRY(charge.resize(2 * answer_bytes, "an answer of this size"));
  const auto cancelled = std::make_shared<fs::Cancelled>();
  const CancelOnExit cancel(*cancelled);
  auto job = [caller = std::move(caller), work = std::move(work), cancelled] { return work(caller, *cancelled); };
  co_return co_await blocking(job, Lane::transfer);
}

template <class Request, class Response>
Task<Result<Response>> answer(Call& call, Request request, std::size_t answer_bytes,
                              Result<Response> (*work)(const fs::Caller&, Request&, const fs::Cancelled&)) {
  const auto response = std::make_shared<Response>();
  Job job = [request = std::move(request), response, work](const fs::Caller& caller,
                                                           const fs::Cancelled& cancelled) mutable -> Result<> {
    TRY_LET(made, work(caller, request, cancelled));
    *response = std::move(made);
    return {};
  };
  CO_TRY(co_await run_job(call, answer_bytes, std::move(job)));
  co_return std::move(*response);
}

Result<msg::ReadLinesResponse> read_now(const fs::Caller& caller, msg::ReadLinesRequest& request,
                                        const fs::Cancelled& cancelled) {
  if (request.start_line < 0) return fail(Code::invalid_argument, "start_line cannot be negative");
  const fs::LineRange range{std::max<std::int64_t>(request.start_line, 1), or_default(request.limit, 2000),
                            bytes_allowed(request.max_bytes)};
  TRY_LET(lines, fs::read_lines(caller, request.path, range, cancelled));
  const std::int64_t next = range.first + lines.count;
  return msg::ReadLinesResponse{.path = std::move(lines.path),
                                .text = std::move(lines.text),
                                .start_line = range.first,
                                .total_lines = lines.total,
                                .next_line = next <= lines.total ? next : 0,
                                .cut_offset = lines.cut_offset};
}

Result<msg::EditResponse> edit_now(const fs::Caller& caller, msg::EditRequest& request, const fs::Cancelled&) {
  const fs::Replacement replacement{std::move(request.old_string), std::move(request.new_string), request.replace_all};
  TRY_LET(edited, fs::edit_file(caller, request.path, replacement));
  return msg::EditResponse{std::move(edited.path), edited.occurrences, edited.first_line};
}

Result<msg::GlobResponse> glob_now(const fs::Caller& caller, msg::GlobRequest& request,
                                   const fs::Cancelled& cancelled) {
  const search::Page page{request.offset, or_default(request.limit, 1000), bytes_allowed(request.max_bytes)};
  TRY_LET(found, search::glob(caller, {request.pattern, request.path, !request.no_ignore, page}, cancelled));
  const std::int64_t next = page.offset + std::ssize(found.paths);
  return msg::GlobResponse{.paths = std::move(found.paths),
                           .total = found.total,
                           .next_offset = static_cast<std::uint32_t>(next < found.total ? next : 0),
                           .unreadable = found.unreadable};
}

Result<search::GrepQuery> query_of(const msg::GrepRequest& request) {
  using Output = search::GrepQuery::Output;
  if (std::max(request.before, request.after) > max_context_lines) {
    return fail(Code::invalid_argument, "there may be at most {} lines of context on each side", max_context_lines);
  }
  search::GrepQuery query{
      .pattern = request.pattern,
      .regex = {.is_literal = request.literal, .ignores_case = request.ignore_case, .is_multiline = request.multiline},
      .path = request.path,
      .scope = {.follows_gitignore = !request.no_ignore},
      .wants_only_matches = request.only_matching,
      .lines_before = request.only_matching ? 0 : request.before,
      .lines_after = request.only_matching ? 0 : request.after,
      .page = {request.offset, or_default(request.limit, 250), bytes_allowed(request.max_bytes)}};
  if (request.output == msg::GrepOutput::files) query.output = Output::files;
  if (request.output == msg::GrepOutput::counts) query.output = Output::counts;
  for (const std::string& glob : request.globs) TRY(query.scope.filter.add_glob(glob));
  TRY(query.scope.filter.set_type(request.type));
  return query;
}

Result<msg::GrepResponse> grep_now(const fs::Caller& caller, msg::GrepRequest& request,
                                   const fs::Cancelled& cancelled) {
  TRY_LET(query, query_of(request));
  TRY_LET(found, search::grep(caller, query, cancelled));
  msg::GrepResponse response{
      .next_offset = static_cast<std::uint32_t>(found.has_more ? request.offset + found.entries : 0),
      .unreadable = found.unreadable,
      .searched = found.searched};
  for (search::GrepFile& file : found.files) {
    response.files.push_back({std::move(file.path), file.count});
    for (search::GrepLine& line : file.lines) {
      response.files.back().lines.push_back({line.number, std::move(line.text), line.is_context, line.is_cut});
    }
  }
  return response;
}

}  // namespace

Task<Result<msg::ReadLinesResponse>> read_lines(Call& call, msg::ReadLinesRequest request) {
  const std::size_t bytes = bytes_allowed(request.max_bytes);
  return answer(call, std::move(request), bytes, read_now);
}

Task<Result<msg::EditResponse>> edit_file(Call& call, msg::EditRequest request) {
  return answer(call, std::move(request), 0, edit_now);
}

Task<Result<msg::GlobResponse>> glob_paths(Call& call, msg::GlobRequest request) {
  const std::size_t bytes = bytes_allowed(request.max_bytes);
  return answer(call, std::move(request), bytes, glob_now);
}

Task<Result<msg::GrepResponse>> grep_files(Call& call, msg::GrepRequest request) {
  const std::size_t bytes = bytes_allowed(request.max_bytes);
  return answer(call, std::move(request), bytes, grep_now);
}

}  // namespace envd::agent
