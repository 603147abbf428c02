#pragma once

#include <memory>
#include <string>

#include "base/stream.hpp"

namespace envd {

// A stream on top of another. It has no descriptor of its own, and passes on whatever a subclass does not override.
class LayeredStream : public Stream {
 public:
  explicit LayeredStream(std::unique_ptr<Stream> inner) : Stream(Fd()), inner_(std::move(inner)) {}

  Transfer try_read(std::span<char> into) override { return inner_->try_read(into); }
  Transfer try_write(std::span<const std::string_view> pieces) override { return inner_->try_write(pieces); }
  Event::Wait readable() override { return inner_->readable(); }
  Event::Wait writable() override { return inner_->writable(); }
  void shutdown_write() override { inner_->shutdown_write(); }
  bool is_plain() const override { return false; }
  bool is_parked() const override { return inner_->is_parked(); }

  Stream& inner() const { return *inner_; }

 private:
  std::unique_ptr<Stream> inner_;
};

// Returns bytes that were read ahead, and then reads from the inner stream.
class ResumedStream final : public LayeredStream {
 public:
  ResumedStream(std::unique_ptr<Stream> stream, std::string early)
      : LayeredStream(std::move(stream)), early_(std::move(early)) {}

  Transfer try_read(std::span<char> into) override {
    if (early_.empty()) return inner().try_read(into);
    const std::size_t size = early_.copy(into.data(), into.size());
    early_ = early_.substr(size);
    if (early_.empty()) early_.shrink_to_fit();
    return {size, 0};
  }
  bool is_plain() const override { return early_.empty() && inner().is_plain(); }
  int fd() const override { return inner().fd(); }
  const std::string& early() const { return early_; }

 private:
  std::string early_;
};

}  // namespace envd
