#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "rpc/http/wire.hpp"
#include "rpc/socket.hpp"

namespace envd::http {

// One request and its answer, as a handler sees them.
//
// Answer with respond(), or with begin(), writes and finish(). A handler that ends after begin() but before finish()
// has cut the answer: the connection closes in a way that no client can take for a clean end.
class Exchange {
 public:
  Exchange(Wire& wire, const Peer& peer, RequestHead request);

  const RequestHead& request() const { return request_; }
  const Peer& peer() const { return peer_; }
  // Not after an upgrade.
  Stream& stream() const { return *wire_.stream; }
  // Marks the connection as having proved a token, which puts it beyond the limits on strangers.
  void trust();

  // The body, as Reader gives it. The first of these calls sends "100 Continue" to a client that waits for it.
  std::optional<std::uint64_t> body_size() const { return wire_.in.body_size(); }
  Task<Result<std::string_view>> read_body(std::size_t most = Reader::largest_piece);
  Task<Result<std::string>> read_whole_body(std::size_t limit, Charge* charge = nullptr);
  Task<Result<std::size_t>> splice_body(Stream& pipe, std::size_t most);

  // Sent with whichever answer comes. Content-Length, Transfer-Encoding and Connection are not the handler's to set.
  Headers& response_headers() { return response_headers_; }
  void respond(int status, std::string_view content_type = {}, std::string_view body = {});
  void respond_json(int status, std::string_view body) { respond(status, "application/json", body); }
  // The REST error body; or, once an answer has begun, nothing, which cuts it.
  void respond_error(const Error& error);

  // The head leaves with the first write or flush. Without a length the answer is streamed.
  void begin(int status, std::optional<std::uint64_t> length = std::nullopt);
  void queue(std::string_view data);
  Task<Result<>> write(std::string_view data);
  Task<Result<>> write_file(std::shared_ptr<const Fd> file, std::uint64_t offset, std::uint64_t count);
  // Whether the connection is plain enough for write_file and write_from_pipe.
  bool can_splice() const { return wire_.stream->is_plain(); }
  Task<Result<>> write_from_pipe(int pipe, std::size_t count) { return wire_.out.write_from_pipe(pipe, count); }
  Task<Result<>> flush() { return wire_.out.flush(); }
  void finish();
  // How much has been written and not yet taken by the client, the kernel's share included.
  std::size_t backlog() const;

  // Sends 101 with the response headers, and hands over the connection.
  Task<Result<std::unique_ptr<Stream>>> upgrade(std::string protocol);

  // 0 until an answer has begun.
  int status() const { return status_; }
  bool finished() const { return finished_; }

 private:
  friend class Server;
  Task<Result<>> invite_body();
  Task<> until_client_leaves(Duration patience);

  Wire& wire_;
  const Peer& peer_;
  RequestHead request_;
  Headers response_headers_;
  std::function<void()> on_trust_;
  bool awaits_invitation_;
  bool keep_alive_;
  bool sends_body_;
  bool streamed_ = false;
  bool finished_ = false;
  int status_ = 0;
};

}  // namespace envd::http
