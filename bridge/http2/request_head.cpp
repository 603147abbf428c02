#include "bridge/http2/request_head.hpp"

#include "base/text.hpp"
#include "rpc/http/parser.hpp"

namespace envd::bridge::http2 {

void HeadBuilder::add(std::string_view name, std::string_view value) {
  size_ += name.size() + value.size() + 32;
  if (size_ > limit_) return;
  // nghttp2 already rejects these characters. This second check prevents header injection in the HTTP/1.1 text.
  constexpr std::string_view line_breaks("\r\n\0", 3);
  has_line_break_ |= value.find_first_of(line_breaks) != value.npos || name.find_first_of(line_breaks) != name.npos;
  if (name == ":method") {
    method_ = value;
  } else if (name == ":path") {
    path_ = value;
  } else if (name == ":authority") {
    authority_ = value;
  } else if (name == "cookie") {  // HTTP/2 may split it, and HTTP/1.1 may not
    cookie_.append(cookie_.empty() ? "" : "; ").append(value);
  } else if (name != ":scheme") {
    headers_.add(name, value);
  }
}

Result<Request> HeadBuilder::finish(bool has_body) && {
  if (size_ > limit_) {
    return fail(Code::invalid_argument, "the head is larger than the limit of {} bytes", limit_).with_status(431);
  }
  if (has_line_break_) return fail(Code::invalid_argument, "malformed HTTP: a field has a line break");
  if (authority_ && !equals_ignoring_case(headers_.find("host").value_or(*authority_), *authority_)) {
    return fail(Code::invalid_argument, "malformed HTTP: Host and :authority differ");
  }
  if (method_ != "CONNECT" && !path_.starts_with('/') && path_ != "*") {
    return fail(Code::invalid_argument, "malformed HTTP: :path must start with a slash");
  }
  http::Headers headers = std::move(headers_);  // moved out, since the stream keeps this object alive
  if (authority_ && !headers.find("host")) headers.add("host", *authority_);
  if (!cookie_.empty()) headers.add("cookie", std::exchange(cookie_, {}));

  std::string text = fmt::format("{} {} HTTP/1.1\r\n", method_, method_ == "CONNECT" ? headers.get("host") : path_);
  headers.append_to(text);
  text += "\r\n";
  std::string_view input = text;
  http::Parser parser(http::Parser::Side::request, text.size() + 1);
  TRY_LET(is_whole, parser.feed_head(input));
  if (!is_whole || !input.empty() || parser.framing().kind != http::Framing::Kind::length) {
    return fail(Code::invalid_argument, "malformed HTTP: the head has no meaning in HTTP/1.1");
  }
  TRY(parser.check_host());
  Request request{parser.take_request()};
  request.head.version = 20;
  if (!has_body || headers.find("content-length")) request.body_size = parser.framing().length;
  return request;
}

}  // namespace envd::bridge::http2
