#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "base/loop.hpp"
#include "base/result.hpp"

namespace envd {

// The outcome of one attempt to move bytes. No bytes and no error, on a read, is end-of-file.
struct Transfer {
  std::size_t bytes = 0;
  int error = 0;

  bool would_block() const { return error == EAGAIN; }
};

// A socket, pipe or terminal on the loop. TLS overrides the virtual functions.
class Stream {
 public:
  explicit Stream(Fd fd) : pollable_(std::move(fd)) {}
  virtual ~Stream() = default;

  virtual Transfer try_read(std::span<char> into);
  // A gathering write of at most four pieces.
  virtual Transfer try_write(std::span<const std::string_view> pieces);
  // What to await after an attempt that would block.
  virtual Event::Wait readable() { return pollable_.readable(); }
  virtual Event::Wait writable() { return pollable_.writable(); }
  // Sockets only.
  virtual void shutdown_write();
  // Whether the descriptor carries the bytes as they are, so that sendfile and splice may be used on it.
  virtual bool is_plain() const { return true; }
  virtual int fd() const { return pollable_.fd(); }
  Fd exchange(Fd fd) { return pollable_.exchange(std::move(fd)); }
  // Whether the stream was detached from its socket for a snapshot, and has no new one yet (rpc/parking.hpp).
  virtual bool is_parked() const { return false; }

  // As try_read and try_write, with a pipe in place of memory, so that the bytes stay in the kernel.
  virtual bool can_splice() const { return is_plain(); }
  virtual Transfer try_read_into_pipe(int pipe, std::size_t most);
  virtual Transfer try_write_from_pipe(int pipe, std::size_t count);

  // For a plain stream: runs `job` on the pool with the descriptor. The job returns the bytes written.
  using DirectWrite = std::function<Result<std::uint64_t>(int fd)>;
  virtual Task<Result<std::uint64_t>> write_directly(DirectWrite job);

  // Returns 0 at end-of-file.
  Task<Result<std::size_t>> read(std::span<char> into);
  // Reads to end-of-file, or to an error, and drops it all.
  Task<> discard_all();
  // Writes all of `data`. If cancelled, it may have written a part.
  Task<Result<>> write(std::string_view data);

 private:
  Pollable pollable_;
};

}  // namespace envd
