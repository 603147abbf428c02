#include "rpc/http/wire.hpp"

#include "rpc/layered_stream.hpp"

namespace envd::http {
namespace {

// Gives bytes that were read too early, and then the stream's own.
class ResumedStream final : public LayeredStream {
 public:
  ResumedStream(std::unique_ptr<Stream> stream, std::string early)
      : LayeredStream(std::move(stream)), early_(std::move(early)) {}

  Transfer try_read(std::span<char> into) override {
    if (early_.empty()) return inner().try_read(into);
    const std::size_t size = early_.copy(into.data(), into.size());
    early_.erase(0, size);
    return {size, 0};
  }

 private:
  std::string early_;
};

}  // namespace

std::unique_ptr<Stream> Wire::release() {
  std::string early = in.release();
  if (early.empty()) return std::move(stream);
  return std::make_unique<ResumedStream>(std::move(stream), std::move(early));
}

}  // namespace envd::http
