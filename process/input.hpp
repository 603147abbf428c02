#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "base/stream.hpp"

namespace envd::process {

// A command's stdin or terminal. Writes take turns, so they never interleave.
class Input {
 public:
  void open(std::shared_ptr<Stream> stream) { stream_ = std::move(stream); }
  // Does not wait: the descriptor closes behind any writes that are under way.
  void close() { stream_.reset(); }
  // Null once closed.
  const Stream* stream() const { return stream_.get(); }

  // A write that repeats a recent id writes only what the earlier one did not, so a client whose link was cut can
  // send it again. The input must be open.
  Task<Result<>> write(std::string_view bytes, std::string_view request_id);

 private:
  struct Receipt {
    std::string id_digest;  // an id may be of any length
    std::size_t written = 0;
  };
  Receipt& receipt_for(std::string_view request_id);

  std::shared_ptr<Stream> stream_;
  Mutex turn_;
  std::list<Receipt> receipts_;  // oldest first
};

}  // namespace envd::process
