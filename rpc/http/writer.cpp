#include "rpc/http/writer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <array>

#include "base/handover.hpp"

namespace envd::http {
namespace {

// sendfile, or a copy for a file that cannot be spliced.
ssize_t send_some(int socket, int file, off_t offset, std::size_t count) {
  const ssize_t sent = ::sendfile(socket, file, &offset, count);
  if (sent >= 0 || (errno != EINVAL && errno != ENOSYS)) return sent;
  std::array<char, 65536> piece;
  const ssize_t got = ::pread(file, piece.data(), std::min(count, piece.size()), offset);
  return got <= 0 ? got : ::write(socket, piece.data(), got);
}

// Sends while the peer keeps up, and returns the bytes sent. A slower peer is awaited on the loop, with no thread held.
Result<std::uint64_t> send_until_blocked(int socket, int file, std::uint64_t offset, std::uint64_t count) {
  constexpr int poll_timeout_ms = 5;
  std::uint64_t done = 0;
  while (done < count && !handover::is_pausing()) {
    const ssize_t sent = send_some(socket, file, static_cast<off_t>(offset + done), count - done);
    if (sent == 0) return fail(Code::data_loss, "the file shrank while it was being sent");
    if (sent < 0 && errno != EAGAIN) return os_error(errno, "send the file");
    if (sent > 0) done += sent;
    pollfd room{socket, POLLOUT, 0};
    if (sent < 0 && ::poll(&room, 1, poll_timeout_ms) != 1) break;
  }
  return done;
}

}  // namespace

void Writer::begin(std::string_view start_line, const Headers& headers, std::optional<Framing> framing) {
  framing_ = framing.value_or(Framing());
  body_size_ = 0;
  pending_.append(start_line).append("\r\n");
  headers.append_to(pending_);
  if (framing_.kind == Framing::Kind::chunked) {
    pending_ += "Transfer-Encoding: chunked\r\n";
  } else if (framing && framing->kind == Framing::Kind::length) {
    pending_ += fmt::format("Content-Length: {}\r\n", framing->length);
  }
  pending_ += "\r\n";
}

// Counts `size` more bytes of body, and returns their chunk header if the body is chunked.
std::string Writer::chunk_header(std::size_t size) {
  body_size_ += size;
  if (framing_.kind == Framing::Kind::length && body_size_ > framing_.length) failure_ = EMSGSIZE;
  return framing_.kind == Framing::Kind::chunked && size > 0 ? fmt::format("{:x}\r\n", size) : "";
}

void Writer::queue(std::string_view data) {
  const std::string header = chunk_header(data.size());
  if (failure_ == 0) pending_.append(header).append(data).append(header.empty() ? "" : "\r\n");
}

// Copies only what the stream does not take at once.
void Writer::send_now(std::string_view data) {
  const std::string header = chunk_header(data.size());
  if (failure_ != 0) return;
  std::array<std::string_view, 4> pieces{std::string_view(pending_).substr(sent_), header, data,
                                         header.empty() ? "" : "\r\n"};
  const Transfer taken = stream_.try_write(pieces);
  if (!taken.would_block()) failure_ = taken.error;
  std::string rest;
  std::size_t skip = taken.bytes;
  for (const std::string_view piece : pieces) {
    const std::size_t gone = std::min(skip, piece.size());
    rest += piece.substr(gone);
    skip -= gone;
  }
  pending_.swap(rest);
  sent_ = 0;
}

Task<Result<>> Writer::write(std::string_view data) {
  if (!data.empty()) send_now(data);
  lent_ = data.size();
  return flush();
}

Task<Result<>> Writer::flush() {
  bool stalled = false;
  while (failure_ == 0 && unsent() > 0) {
    const std::string_view rest = std::string_view(pending_).substr(sent_);
    const Transfer taken = stream_.try_write(std::span(&rest, 1));
    sent_ += taken.bytes;
    if (taken.would_block()) {
      if (!std::exchange(stalled, true) && on_growth) on_growth();
      co_await stream_.writable();
    } else {
      failure_ = taken.error;
    }
  }
  std::string().swap(pending_);
  sent_ = lent_ = 0;
  if (stalled && on_growth) on_growth();
  if (failure_ != 0) co_return os_error(failure_, "write").with_code(Code::canceled);
  co_return {};
}

Task<Result<>> Writer::write_file(std::shared_ptr<const Fd> file, std::uint64_t offset, std::uint64_t count) {
  constexpr std::uint64_t max_per_job = 64 << 20;
  CO_TRY(co_await flush());
  while (count > 0) {
    co_await handover::until_unpaused();
    const Stream::DirectWrite job = [file, offset, part = std::min(count, max_per_job)](int socket) {
      return send_until_blocked(socket, file->get(), offset, part);
    };
    CO_TRY_LET(sent, co_await stream_.write_directly(job));
    body_size_ += sent;
    offset += sent;
    count -= sent;
    if (count > 0) co_await stream_.writable();
  }
  co_return {};
}

Task<Result<>> Writer::write_from_pipe(int pipe, std::size_t count) {
  CO_TRY(co_await flush());
  while (count > 0) {
    const Transfer moved = stream_.try_write_from_pipe(pipe, count);
    if (moved.bytes > 0) {
      body_size_ += moved.bytes;
      count -= moved.bytes;
    } else if (moved.would_block()) {
      co_await stream_.writable();
    } else {
      // Not every kernel splices to every socket; the copy reports any real error.
      std::string piece(count, '\0');
      if (::read(pipe, piece.data(), count) != std::ssize(piece)) co_return fail(Code::internal, "the pipe ran dry");
      co_return co_await write(piece);
    }
  }
  co_return {};
}

bool Writer::end() {
  if (framing_.kind == Framing::Kind::chunked) pending_ += "0\r\n\r\n";
  return framing_.kind != Framing::Kind::length || body_size_ == framing_.length;
}

}  // namespace envd::http
