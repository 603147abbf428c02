#pragma once

#include <optional>
#include <string_view>

#include "base/fd.hpp"
#include "base/gzip.hpp"

namespace envd::fs {

// Writes to a blocking descriptor, as it is or through gzip.
class Output {
 public:
  Output(int fd, bool gzip) : fd_(fd) {
    if (gzip) gzip_.emplace();
  }

  Result<> write(std::string_view data) {
    return gzip_ ? write_all(fd_, gzip_->step(data, false)) : write_all(fd_, data);
  }
  // Ends the gzip stream, which is incomplete without this call.
  Result<> finish() { return gzip_ ? write_all(fd_, gzip_->step({}, true)) : Result<>(); }

 private:
  int fd_;
  std::optional<Gzip> gzip_;
};

}  // namespace envd::fs
