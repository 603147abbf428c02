#include "process/input.hpp"

#include "base/secret.hpp"

namespace envd::process {

Input::Receipt& Input::receipt_for(std::string_view request_id) {
  constexpr std::size_t max_receipts = 16;
  std::string digest = sha256(request_id);
  for (Receipt& receipt : receipts_) {
    if (receipt.id_digest == digest) return receipt;
  }
  if (receipts_.size() == max_receipts) receipts_.pop_front();
  return receipts_.emplace_back(Receipt{std::move(digest)});
}

Task<Result<>> Input::write(std::string_view bytes, std::string_view request_id) {
  const std::shared_ptr<Stream> stream = stream_;
  const auto turn = co_await turn_.lock();
  Receipt nameless;
  Receipt& receipt = request_id.empty() ? nameless : receipt_for(request_id);
  while (receipt.written < bytes.size()) {
    const std::string_view rest = bytes.substr(receipt.written);
    const Transfer sent = stream->try_write(std::span(&rest, 1));
    receipt.written += sent.bytes;
    if (sent.would_block()) {
      co_await stream->writable();
    } else if (sent.error != 0) {
      co_return os_error(sent.error, "write");
    }
  }
  co_return {};
}

}  // namespace envd::process
