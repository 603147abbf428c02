#pragma once

#include <memory>
#include <string_view>

#include "base/result.hpp"

struct z_stream_s;

namespace envd::fs {

// Writes to a blocking descriptor, as it is or through gzip.
class Output {
 public:
  Output(int fd, bool gzip);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  Result<> write(std::string_view data);
  // Without this, gzip data has no end.
  Result<> finish();

 private:
  Result<> compress(std::string_view data, int flush);

  int fd_;
  std::unique_ptr<z_stream_s> stream_;
};

}  // namespace envd::fs
