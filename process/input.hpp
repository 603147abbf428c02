#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.hpp"
#include "base/stream.hpp"

namespace envd::process {

// A command's stdin or terminal. Writes are serialized, so they never interleave.
class Input {
 public:
  struct Receipt {
    std::string id_digest;  // an id may be of any length
    std::size_t written = 0;
    void describe(Fields& f) { f.bytes(1, "id_digest", id_digest).add(2, "written", written); }
  };

  void open(std::shared_ptr<Stream> stream) { stream_ = std::move(stream); }
  // Does not wait: the descriptor closes once the writes in progress have finished.
  void close() { stream_.reset(); }
  // Null once closed.
  const Stream* stream() const { return stream_.get(); }

  // A write that repeats a recent id writes only what the earlier one did not, so a client that lost its connection can
  // retry. The input must be open.
  Task<Result<>> write(std::string_view bytes, std::string_view request_id);

  std::vector<Receipt> receipts() const { return {receipts_.begin(), receipts_.end()}; }
  void set_receipts(const std::vector<Receipt>& receipts) { receipts_.assign(receipts.begin(), receipts.end()); }

 private:
  Receipt& receipt_for(std::string_view request_id);

  std::shared_ptr<Stream> stream_;
  Mutex turn_;
  std::list<Receipt> receipts_;  // oldest first
};

}  // namespace envd::process
