// Beast's HTTP/1 parser behind an interface that does no I/O. parser.cpp alone includes Beast.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fields.hpp"
#include "base/result.hpp"
#include "rpc/http/head.hpp"

namespace envd::http {

// How the end of a body is determined.
struct Framing {
  enum class Kind { length, chunked, until_close };
  Kind kind = Kind::length;
  std::uint64_t length = 0;
  void describe(Fields& f) { f.number(1, "kind", kind).add(2, "length", length); }
};

// Parses one message. Each call takes from the front of `input`; pass the remainder again, with more input appended. A
// response's head may have the syntax errors that lenient_head.hpp lists. Requests and chunks must be exact.
class Parser {
 public:
  enum class Side { request, response };

  Parser(Side side, std::size_t head_limit);
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser();

  // Whether the head is now complete.
  Result<bool> feed_head(std::string_view& input);
  // About how much memory the head takes so far.
  std::size_t head_footprint() const;

  // The methods below need a complete head. check_host fails unless a request has the Host that HTTP requires. Call it
  // before take_request, which may replace that field.
  Result<> check_host() const;
  RequestHead take_request();
  ResponseHead take_response();
  Framing framing() const;

  // For a chunked body: the next data, at most `most` bytes. Empty means that the body is done or input is wanted.
  Result<std::string_view> feed_chunks(std::string_view& input, std::size_t most);
  bool done() const;
  // Whether `rest`, fed next, would end the chunked body. This parser's state does not change.
  bool would_finish(std::string_view rest) const;

  // Nothing before the first chunk.
  std::optional<std::uint64_t> left_in_chunk() const;
  // A parser at that point of a chunked body. Beast's parser can be neither copied nor saved.
  static std::unique_ptr<Parser> within_chunks(std::optional<std::uint64_t> left_in_chunk);

  struct Engine;

 private:
  Result<> feed_request_head(std::string_view& input);
  Result<> feed_response_head(std::string_view& input);

  std::unique_ptr<Engine> engine_;
  Side side_;
  std::size_t head_limit_;
  std::size_t head_size_ = 0;
  std::string repaired_;  // the lines of a response's head so far
};

std::string_view reason_phrase(int status);

}  // namespace envd::http
