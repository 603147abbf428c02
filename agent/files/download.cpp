// GET /files
#include "fs/download.hpp"

#include "agent/files/convert.hpp"
#include "agent/files/handlers.hpp"
#include "agent/files/transfer.hpp"
#include "agent/resumable.hpp"
#include "base/secret.hpp"
#include "fs/path.hpp"
#include "rpc/http/content_type.hpp"
#include "rpc/http/date.hpp"
#include "rpc/http/parameters.hpp"
#include "rpc/http/selection.hpp"

namespace envd::agent {
namespace {

using File = std::shared_ptr<const fs::Download>;

// A file smaller than this is read by the job that opens it.
constexpr std::size_t head_size = 64 << 10;

// Most clients accept gzip, but sendfile is faster than any compressor, so gzip is used only if the client prefers it.
Result<bool> wants_gzip(const http::Headers& request) {
  const http::AcceptedEncodings accepted = http::parse_accept_encoding(request.joined("Accept-Encoding"));
  const bool needs_identity = request.find("Range") || request.find("If-Range") || request.find("If-Modified-Since") ||
                              request.find("If-None-Match");
  if (!needs_identity && accepted.gzip > accepted.identity) return true;
  if (accepted.identity > 0) return false;
  return fail(Code::invalid_argument, "Accept-Encoding must allow identity{}",
              needs_identity ? " for a range or a condition" : " or gzip")
      .with_status(406);
}

Result<File> open_file(const fs::Caller& caller, const std::string& path) {
  TRY_LET(file, fs::Download::open(caller, path, head_size));
  return File(file.fd ? share_off_loop(std::move(file)) : std::make_shared<fs::Download>(std::move(file)));
}

std::string content_range(http::ByteRange range, std::uint64_t size) {
  return fmt::format("bytes {}-{}/{}", range.offset, range.offset + range.size - 1, size);
}

Task<Result<>> send_range(http::Http1Exchange& exchange, const File& file, http::ByteRange range) {
  if (file->fd) return exchange.write_file(std::shared_ptr<const Fd>(file, file->fd.get()), range.offset, range.size);
  return exchange.write(std::string_view(file->head).substr(range.offset, range.size));
}

Task<Result<>> send_several(http::Http1Exchange& exchange, const File& file,
                            const std::vector<http::ByteRange>& ranges) {
  const std::string boundary = random_id(32);
  const std::string type(exchange.response_headers().get("Content-Type"));
  const auto part_head = [&](http::ByteRange range) {
    return fmt::format("--{}\r\nContent-Range: {}\r\nContent-Type: {}\r\n\r\n", boundary,
                       content_range(range, *file->size), type);
  };
  const std::string closing = fmt::format("--{}--\r\n", boundary);
  std::uint64_t length = closing.size();
  for (const http::ByteRange range : ranges) length += part_head(range).size() + range.size + 2;

  exchange.response_headers().set("Content-Type", "multipart/byteranges; boundary=" + boundary);
  exchange.begin(206, length);
  for (const http::ByteRange range : ranges) {
    exchange.queue(part_head(range));
    CO_TRY(co_await send_range(exchange, file, range));
    exchange.queue("\r\n");
  }
  exchange.queue(closing);
  co_return {};
}

// The unsent part of a single-range response. `file` is -1 if the whole body is already queued on the connection.
struct SavedDownload {
  int file = -1;
  std::uint64_t offset = 0, size = 0;
  void describe(Fields& f) { f.add(1, "file", file).add(2, "offset", offset).add(3, "size", size); }
};

Task<Result<>> send_to_end(Call& call, const File& file, http::ByteRange range) {
  const std::uint64_t sent_before = call.exchange.body_sent();
  const Resumable resumable(call, [&]() -> Result<SavedDownload> {
    const std::uint64_t sent = call.exchange.body_sent() - sent_before;
    return file->fd ? SavedDownload{handover::keep(file->fd->get()), range.offset + sent, range.size - sent}
                    : SavedDownload();
  });
  CO_TRY(co_await send_range(call.exchange, file, range));
  call.exchange.finish();
  co_return {};
}

Task<Result<>> send_sized(Call& call, const File& file, const http::Headers& about) {
  http::Http1Exchange& exchange = call.exchange;
  const http::Headers& request = exchange.request().headers;
  http::Headers& response = exchange.response_headers();
  const std::uint64_t size = *file->size;
  const std::int64_t modified = file->status.st_mtim.tv_sec;
  if (modified > 0) response.set("Last-Modified", http::format_date(modified));
  const int verdict = http::check_preconditions(request, modified);
  if (verdict == 412) co_return fail(Code::failed_precondition, "'{}' has changed", file->path).with_status(412);
  if (verdict == 304) {
    exchange.respond(304);
    co_return {};
  }
  auto ranges = http::parse_range(http::applicable_range(request, modified), size);
  if (!ranges) response.set("Content-Range", fmt::format("bytes */{}", size));
  CO_TRY(ranges);

  for (const auto& [name, value] : about) response.add(name, value);
  response.set("Accept-Ranges", "bytes");
  if (ranges->size() > 1) {
    CO_TRY(co_await send_several(exchange, file, *ranges));
    exchange.finish();
    co_return {};
  }
  const http::ByteRange range = ranges->empty() ? http::ByteRange{0, size} : ranges->front();
  if (!ranges->empty()) response.set("Content-Range", content_range(range, size));
  exchange.begin(ranges->empty() ? 200 : 206, range.size);
  co_return co_await send_to_end(call, file, range);
}

}  // namespace

Task<Result<>> resume_download(Call& call) {
  CO_TRY_LET(saved, resumed_state<SavedDownload>(call));
  fs::Download download;
  if (saved.file >= 0) download.fd = std::make_shared<const Fd>(handover::take(saved.file));
  const File file = share_off_loop(std::move(download));
  const http::ByteRange range{saved.offset, saved.size};
  co_return co_await send_to_end(call, file, range);
}

Task<Result<>> download_file(Call& call) {
  http::Http1Exchange& exchange = call.exchange;
  CO_TRY_LET(caller, caller_named(call, call.query.get("username")));
  exchange.response_headers().add("Vary", "Accept-Encoding");
  CO_TRY_LET(gzip, wants_gzip(exchange.request().headers));
  auto open = [caller = std::move(caller), path = std::string(call.query.get("path"))] {
    return open_file(caller, path);
  };
  CO_TRY_LET(file, co_await blocking(open));

  const std::string_view name = fs::base_name(file->path);
  http::Headers about;
  about.add("Content-Type", http::guess_content_type(name, file->head));
  about.add("Content-Disposition", http::inline_disposition(name));
  if (file->size && !gzip) co_return co_await send_sized(call, file, about);
  if (gzip) about.add("Content-Encoding", "gzip");
  PipeJob job = [file = file, gzip = gzip](int pipe) { return file->stream_to(pipe, gzip); };
  if (S_ISFIFO(file->status.st_mode)) {  // its first byte may take long, so send the head now
    begin_streaming(exchange, about);
    CO_TRY(co_await exchange.flush());
  }
  co_return co_await answer_from_pipe(exchange, std::move(about), std::move(job));
}

}  // namespace envd::agent
