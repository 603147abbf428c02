#include "rpc/egress.hpp"

#include "base/buffer.hpp"

namespace envd {

Task<Result<EgressMessage>> EgressReader::next() {
  while (true) {
    co_await share_loop();
    std::string_view rest = input_;
    CO_TRY_LET(frame, frames_.feed(rest));
    input_.erase(0, input_.size() - rest.size());
    if (frame) {
      EgressMessage message;
      CO_TRY(decode_proto(frame->payload, message));
      co_return message;
    }
    Buffer buffer(512);
    CO_TRY_LET(size, co_await stream_.read(buffer.space()));
    if (size == 0) co_return fail(Code::unavailable, "the stream has ended");
    input_ = buffer.first(size);
  }
}

}  // namespace envd
