#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/result.hpp"

struct z_stream_s;

namespace envd {

// Streaming gzip compression, at the fastest level to leave the CPU to the workload.
class Gzip {
 public:
  Gzip();
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip();

  // Returns the output that is ready. The gzip stream is complete only after a call with `is_last`.
  std::string step(std::string_view input, bool is_last);

 private:
  std::unique_ptr<z_stream_s> stream_;
};

// Streaming gzip decompression. Concatenated members are treated as one stream.
class Gunzip {
 public:
  Gunzip();
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;
  ~Gunzip();

  // Consumes from the front of `input`, and returns the bytes written to `output`. 0 means that it needs more input.
  Result<std::size_t> step(std::string_view& input, std::span<char> output);
  // To call when the input has ended: fails unless that was at the end of a member.
  Result<> finish() const;

 private:
  std::unique_ptr<z_stream_s> stream_;
  bool between_members_ = false;
};

// All at once; fails with `out_of_range` past `limit` bytes of output.
Result<std::string> gunzip(std::string_view input, std::size_t limit);

}  // namespace envd
