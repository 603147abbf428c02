#pragma once

#include "rpc/http/exchange.hpp"
#include "rpc/http/saved_connection.hpp"

namespace envd::http {

class Http1Exchange final : public Exchange {
 public:
  Http1Exchange(Wire& wire, const Peer& peer, RequestHead head);
  // In saved_connection.cpp.
  Http1Exchange(Wire& wire, const Peer& peer, const SavedExchange& saved);
  Result<SavedExchange> save() const;

  void trust() override;
  std::optional<std::uint64_t> body_size() const override { return wire_.in.body_size(); }
  Task<Result<std::string_view>> read_body(std::size_t most = Reader::largest_piece) override;
  Task<Result<std::string>> read_whole_body(std::size_t limit, Charge* charge = nullptr) override;
  void queue(std::string_view data) override;
  Task<Result<>> write(std::string_view data) override;
  Task<Result<>> flush() override { return wire_.out.flush(); }
  void finish() override;
  Http1Exchange* http1() override { return this; }

  // Invalid after upgrade().
  Stream& stream() const { return *wire_.stream; }
  Task<Result<std::size_t>> splice_body(Stream& pipe, std::size_t most);
  // Whether the connection is a plain socket, as write_file and write_from_pipe require.
  bool can_splice() const { return wire_.stream->is_plain(); }
  Task<Result<>> write_file(std::shared_ptr<const Fd> file, std::uint64_t offset, std::uint64_t count);
  Task<Result<>> write_from_pipe(int pipe, std::size_t count) { return wire_.out.write_from_pipe(pipe, count); }
  // Bytes written that the client has not received yet, including those in the kernel's send queue.
  std::size_t backlog() const;
  // Sends 101 with the response headers, and hands over the connection.
  Task<Result<std::unique_ptr<Stream>>> upgrade(std::string protocol);
  std::uint64_t body_sent() const { return wire_.out.body_size(); }
  bool is_copying_to_pipe() const { return wire_.in.is_copying_to_pipe(); }

  // A handler that can resume after an upgrade of the agent sets `on_save`. It is then called again, with the saved
  // string in `resumed`.
  std::function<Result<std::string>()> on_save;
  std::optional<std::string> resumed;

 private:
  friend class Server;
  void skip_body() override;
  void send_head(std::optional<std::uint64_t> length) override;
  Task<Result<>> send_100_continue();
  Task<> until_client_disconnects(Duration half_close_timeout);

  Wire& wire_;
  std::function<void()> on_trust_;
  bool expects_100_continue_;
  bool keep_alive_;
  bool streamed_ = false;
  bool has_returned_ = false;  // whether the handler has returned
};

}  // namespace envd::http
