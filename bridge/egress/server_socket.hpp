#pragma once

#include "base/fd.hpp"

namespace envd::egress {

// The bridge's copy of a socket that a worker uses. Unless `end_cleanly` was called, the destructor resets the
// connection, whatever the worker does. The destructor also adds the socket's traffic to the metrics.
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
