#include "rpc/http/wire.hpp"

#include "rpc/layered_stream.hpp"

namespace envd::http {
std::unique_ptr<Stream> Wire::release() {
  std::string early = in.release();
  if (early.empty()) return std::move(stream);
  return std::make_unique<ResumedStream>(std::move(stream), std::move(early));
}

}  // namespace envd::http
