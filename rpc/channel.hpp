// Whole messages, with descriptors, between two processes.
#pragma once

#include <memory>
#include <vector>

#include "base/loop.hpp"
#include "rpc/codec/codec.hpp"

namespace envd {

class Channel {
 public:
  static constexpr std::size_t largest_message = 128 << 10;

  struct Ends {
    std::unique_ptr<Channel> ours;
    Fd theirs;
  };
  static Result<Ends> open();
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  // At most three descriptors. The caller keeps its own copies.
  Task<Result<>> send(MessageRef message, std::vector<int> descriptors = {});
  // Fails with `canceled` once the channel is closed.
  Task<Result<std::vector<Fd>>> receive(MessageRef message);
  // Sends, and then receives.
  Task<Result<std::vector<Fd>>> ask(MessageRef question, MessageRef answer);

  int fd() const { return socket_.fd(); }
  bool is_closed() const;
  Task<> until_closed();

 private:
  Result<std::vector<Fd>> try_receive(MessageRef message);

  Pollable socket_;
};

}  // namespace envd
