#pragma once

#include "base/fd.hpp"

namespace envd::egress {

// The bridge's copy of a socket that a worker uses. Unless it has ended cleanly, destroying it resets the connection,
// whatever the worker does. Its traffic is added to the metrics then.
class ServerSocket {
 public:
  explicit ServerSocket(Fd socket) : socket_(std::move(socket)) {}
  ServerSocket(const ServerSocket&) = delete;
  ServerSocket& operator=(const ServerSocket&) = delete;
  ~ServerSocket();

  int fd() const { return socket_.get(); }
  void end_cleanly() { is_clean_ = true; }

 private:
  Fd socket_;
  bool is_clean_ = false;
};

}  // namespace envd::egress
