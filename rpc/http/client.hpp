#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "rpc/address.hpp"
#include "rpc/http/wire.hpp"

namespace envd::http {

struct Response {
  ResponseHead head;
  std::string body;
};

// The client's side of one connection. Sending and reading may run concurrently; the caller sets any timeout.
class Client {
 public:
  explicit Client(std::unique_ptr<Stream> stream) : wire_(std::move(stream)) {}
  static Task<Result<std::unique_ptr<Client>>> open(Address address, Duration timeout);

  // Queues the head, with a Host if it has none. Without a length the body is chunked.
  void begin(RequestHead head, std::optional<std::uint64_t> length);
  void queue(std::string_view data) { wire_.out.queue(data); }
  Task<Result<>> write(std::string_view data) { return wire_.out.write(data); }
  Task<Result<>> flush() { return wire_.out.flush(); }
  Task<Result<>> finish();
  // Sends a whole request: begin(), write() and finish().
  Task<Result<>> send(RequestHead head, std::string_view body = {});

  // Skips 1xx responses other than 101.
  Task<Result<ResponseHead>> read_head();
  std::optional<std::uint64_t> body_size() const { return wire_.in.body_size(); }
  Task<Result<std::string_view>> read_body(std::size_t most = Reader::largest_piece) {
    return wire_.in.read_body(most);
  }
  Task<Result<std::string>> read_whole_body(std::size_t limit) { return wire_.in.read_whole_body(limit); }

  // One whole round trip. Any status is a success here.
  Task<Result<Response>> fetch(RequestHead head, std::string_view body, std::size_t limit);

  // Whether another request may be sent: both messages were complete, and the server has neither closed nor sent more.
  bool reusable();
  // For release() after a 101, splicing and lingering_close().
  Wire& wire() { return wire_; }

 private:
  Wire wire_;
  bool is_head_request_ = false;
  bool request_done_ = true;
  bool keep_alive_ = true;
};

}  // namespace envd::http
