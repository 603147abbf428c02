#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/stream.hpp"
#include "rpc/http/parser.hpp"

namespace envd::http {

// The outgoing half of an HTTP/1 connection, on either side. All the data passed to a call is either sent or buffered,
// so cancelling it never splits a chunk or a frame.
class Writer {
 public:
  struct State {
    std::string unsent;
    Framing framing;
    std::uint64_t body_size = 0;
    int failure = 0;
    void describe(Fields& f) {
      f.bytes(1, "unsent", unsent).add(2, "framing", framing).add(3, "body_size", body_size).add(4, "failure", failure);
    }
  };

  explicit Writer(Stream& stream) : stream_(stream) {}
  // In saved_connection.cpp.
  State save() const;
  void adopt(const State& state);

  // Queues a head. It adds the header for `framing`, if there is to be one; `headers` must hold no such header.
  void begin(std::string_view start_line, const Headers& headers, std::optional<Framing> framing);
  // Adds to the body without sending, so that small pieces are sent in one packet.
  void queue(std::string_view data);
  // Adds to the body, and waits until the stream has taken everything.
  Task<Result<>> write(std::string_view data);
  // The same from a file, without a copy, on the pool. For a plain stream and a body that is not chunked.
  Task<Result<>> write_file(std::shared_ptr<const Fd> file, std::uint64_t offset, std::uint64_t count);
  // The same for `count` bytes that are waiting in a pipe, and under the same conditions.
  Task<Result<>> write_from_pipe(int pipe, std::size_t count);
  // Queues the end of the body. False if the body is not of the announced length.
  bool end();

  Task<Result<>> flush();
  std::size_t unsent() const { return pending_.size() - sent_; }
  std::uint64_t body_size() const { return body_size_; }

  // The memory held by unsent data. `on_growth` is called when a write blocks, and again when it completes.
  std::size_t footprint() const { return pending_.size() + lent_; }
  std::function<void()> on_growth;

 private:
  std::string chunk_header(std::size_t size);
  void send_now(std::string_view data);

  Stream& stream_;
  std::string pending_;
  std::size_t sent_ = 0;
  std::size_t lent_ = 0;  // the size of the caller's own copy, which it holds while it waits
  Framing framing_;
  std::uint64_t body_size_ = 0;
  int failure_ = 0;
};

}  // namespace envd::http
