// Blocking sources of bytes.
#pragma once

#include <atomic>
#include <string_view>
#include <utility>

#include "base/buffer.hpp"
#include "base/gzip.hpp"
#include "base/result.hpp"

namespace envd::fs {

class Input {
 public:
  virtual ~Input() = default;
  // The next piece, valid until the next call. It is empty only at the end; truncated input is an error.
  virtual Result<std::string_view> next() = 0;
  // A pipe to splice the bytes from instead, or -1. After its end-of-file, still call next() to detect truncation.
  virtual int pipe() const { return -1; }
};

class MemoryInput final : public Input {
 public:
  explicit MemoryInput(std::string_view data) : data_(data) {}
  Result<std::string_view> next() override { return std::exchange(data_, {}); }

 private:
  std::string_view data_;
};

class DescriptorInput final : public Input {
 public:
  // A pipe gives end-of-file whether its writer finished or aborted. If `is_whole` is given, the writer must set it
  // before closing its end, or the input counts as truncated.
  explicit DescriptorInput(int fd, const std::atomic<bool>* is_whole = nullptr) : fd_(fd), is_whole_(is_whole) {}
  Result<std::string_view> next() override;
  int pipe() const override { return fd_; }

 private:
  int fd_;
  const std::atomic<bool>* is_whole_;
  Buffer buffer_;
};

class GunzipInput final : public Input {
 public:
  // `first` is what has been taken from `compressed` already.
  explicit GunzipInput(Input& compressed, std::string_view first = {});
  Result<std::string_view> next() override;

 private:
  Input& compressed_;
  std::string_view pending_;
  Gunzip gunzip_;
  Buffer buffer_;
};

// Reads and discards the rest of the input, to detect truncation or corruption.
Result<> drain(Input& input);

}  // namespace envd::fs
