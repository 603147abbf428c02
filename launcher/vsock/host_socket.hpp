// The host's end of one stream: a Unix socket that never blocks, watched by an edge-triggered epoll. A failure of the
// socket is no error here. It only ends the direction that it happened in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "launcher/vsock/buffers.hpp"

namespace envd::vsock {

class HostSocket {
 public:
  explicit HostSocket(Fd socket) : socket_(std::move(socket)) {}
  HostSocket(const HostSocket&) = delete;
  HostSocket& operator=(const HostSocket&) = delete;
  ~HostSocket() { end_input(); }

  // Takes note of epoll's events, and writes what has been waiting for them.
  void on_events(std::uint32_t events);
  // No more data can pass either way, except input that is already in the socket.
  bool has_hung_up() const { return client_shut_down_ && output_ended_; }

  // Consumes the first line once it is complete, and nothing after it. A line that is too long or cut off ends the
  // input.
  std::optional<std::string> read_line();
  // Returns 0 if there is no data now, or at EOF.
  std::size_t read(const Buffers& into);
  // Checks for EOF without consuming any input.
  void look_for_end();
  // The client's further writes fail, and what it has written is dropped.
  void end_input();
  bool may_have_input() const { return readable_ && !input_ended_; }
  bool input_ended() const { return input_ended_; }

  // For the first few bytes, which always fit.
  void write_line(std::string_view line);
  // What the socket does not accept is added to the backlog. The caller must bound that.
  void write(const Buffers& data);
  // The client reads end-of-file. The backlog must be empty.
  void end_output();
  std::size_t backlog() const { return backlog_.size(); }
  bool output_ended() const { return output_ended_; }

 private:
  std::size_t after_read(ssize_t returned);
  std::size_t after_write(ssize_t returned);

  Fd socket_;
  std::vector<char> backlog_;
  bool readable_ = false;
  bool client_shut_down_ = false;  // it sends no more, but some of what it sent may be unread
  bool input_ended_ = false;
  bool output_ended_ = false;
};

}  // namespace envd::vsock
