#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "rpc/http/head.hpp"

namespace envd::bridge::http2 {

struct Request {
  http::RequestHead head;
  std::optional<std::uint64_t> body_size;
};

// Gathers the fields of an HTTP/2 request. No I/O.
//
// It writes them out as HTTP/1.1, and has that server's parser read them. So a request that reaches a handler, and
// perhaps a guest, is one that could have come as HTTP/1.1 and would have meant the same.
class HeadBuilder {
 public:
  explicit HeadBuilder(std::size_t limit) : limit_(limit) {}

  void add(std::string_view name, std::string_view value);
  // The size of all added fields, as HPACK counts it. Fields past the limit are discarded.
  std::size_t size() const { return size_; }
  Result<Request> finish(bool has_body) &&;

 private:
  std::size_t limit_;
  std::size_t size_ = 0;
  bool has_line_break_ = false;
  std::string method_;
  std::string path_;
  std::optional<std::string> authority_;
  std::string cookie_;
  http::Headers headers_;
};

}  // namespace envd::bridge::http2
