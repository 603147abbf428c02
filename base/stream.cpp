#include "base/stream.hpp"

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>

#include "base/blocking.hpp"
#include "base/buffer.hpp"

namespace envd {
namespace {

Transfer to_transfer(ssize_t returned) {
  if (returned >= 0) return {static_cast<std::size_t>(returned), 0};
  return {0, errno == EINTR ? EAGAIN : errno};
}

}  // namespace

Transfer Stream::try_read(std::span<char> into) { return to_transfer(::read(fd(), into.data(), into.size())); }

Transfer Stream::try_write(std::span<const std::string_view> pieces) {
  std::array<iovec, 4> vectors{};
  const std::size_t count = std::min(pieces.size(), vectors.size());
  for (std::size_t i = 0; i < count; ++i) vectors[i] = {const_cast<char*>(pieces[i].data()), pieces[i].size()};
  return to_transfer(::writev(fd(), vectors.data(), static_cast<int>(count)));
}

Transfer Stream::try_read_into_pipe(int pipe, std::size_t most) {
  return to_transfer(::splice(fd(), nullptr, pipe, nullptr, most, SPLICE_F_NONBLOCK));
}

Transfer Stream::try_write_from_pipe(int pipe, std::size_t count) {
  return to_transfer(::splice(pipe, nullptr, fd(), nullptr, count, SPLICE_F_NONBLOCK));
}

Task<Result<std::uint64_t>> Stream::write_directly(DirectWrite job) {
  // The job may outlive the connection, whose descriptor number could then be reused.
  CO_TRY_LET(copy, duplicate(fd()));
  auto with_copy = [write = std::move(job), socket = std::make_shared<const Fd>(std::move(copy))] {
    return write(socket->get());
  };
  co_return co_await blocking(with_copy);
}

void Stream::shutdown_write() { ::shutdown(fd(), SHUT_WR); }

Task<Result<std::size_t>> Stream::read(std::span<char> into) {
  co_await share_loop();
  while (true) {
    const Transfer got = try_read(into);
    if (got.error == 0) co_return got.bytes;
    if (!got.would_block()) co_return os_error(got.error, "read");
    co_await readable();
  }
}

Task<> Stream::discard_all() {
  while (true) {
    const Transfer got = try_read(Buffer(64 << 10).space());
    if (got.would_block()) {
      co_await readable();
    } else if (got.bytes == 0) {
      co_return;
    }
    co_await share_loop();
  }
}

Task<Result<>> Stream::write(std::string_view data) {
  while (!data.empty()) {
    const Transfer sent = try_write({&data, 1});
    if (sent.would_block()) {
      co_await writable();
    } else if (sent.error != 0) {
      co_return os_error(sent.error, "write");
    }
    data.remove_prefix(sent.bytes);
  }
  co_return {};
}

}  // namespace envd
