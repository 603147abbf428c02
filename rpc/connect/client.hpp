// The client's side of Connect calls, in the binary codec. `method` is as in "/process.Process/List". An error that the
// server sent has an HTTP status (200 in a stream); a transport error has none.
#pragma once

#include <string>

#include "rpc/codec/codec.hpp"
#include "rpc/connect/frame.hpp"
#include "rpc/http/client.hpp"

namespace envd::rpc {

Task<Result<>> call_unary(http::Client& client, std::string method, http::Headers headers, MessageRef request,
                          MessageRef response);

// A call that streams either way: send messages, finish(), and read until next() gives false.
class ClientStream {
 public:
  ClientStream(http::Client& client, std::string method, http::Headers headers);

  Task<Result<>> send(MessageRef request);
  Task<Result<>> finish() { return client_.finish(); }
  // Returns false at a clean end. May be called again after being cancelled.
  Task<Result<bool>> next(MessageRef response);

 private:
  Task<Result<>> read_head();

  http::Client& client_;
  bool has_head_ = false;
  FrameParser frames_;
  std::string_view unparsed_;
};

}  // namespace envd::rpc
