#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/result.hpp"

struct z_stream_s;

namespace envd {

// Compresses piece by piece, at the fastest level, since the processor is the workload's.
class Gzip {
 public:
  Gzip();
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip();

  // Gives what is ready of the output. Without a last piece, that has no end.
  std::string step(std::string_view input, bool is_last);

 private:
  std::unique_ptr<z_stream_s> stream_;
};

// Decompresses gzip piece by piece. Members that follow one another are one stream.
class Gunzip {
 public:
  Gunzip();
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;
  ~Gunzip();

  // Takes from the front of `input`, and gives how much of `output` it filled. 0 means that it wants more input.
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
