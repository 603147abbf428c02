// What a GET asks for: which encoding, on what condition, and which bytes (RFC 9110). There are no entity tags.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "rpc/http/head.hpp"

namespace envd::http {

// Quality values, in thousandths; 0 is a refusal.
struct AcceptedEncodings {
  int identity;
  int gzip;
};
AcceptedEncodings parse_accept_encoding(std::string_view header);

struct ByteRange {
  std::uint64_t offset;
  std::uint64_t size;
  bool operator==(const ByteRange&) const = default;
};
// No ranges means the whole file: the header is absent, in another unit, or asks for too many ranges or bytes. A header
// that is malformed, or lies past the end, is an error with status 416.
Result<std::vector<ByteRange>> parse_range(std::string_view header, std::uint64_t size);

// 200 to go on; otherwise 304 or 412. `modified` is in Unix seconds.
int check_preconditions(const Headers& request, std::int64_t modified);
// The Range header, unless If-Range says that the client's partial copy is of another version.
std::string_view applicable_range(const Headers& request, std::int64_t modified);

}  // namespace envd::http
