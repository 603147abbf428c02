#include "rpc/http/multipart.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/text.hpp"
#include "rpc/http/parameters.hpp"

namespace envd::http {
namespace {

constexpr std::size_t longest_boundary = 256;
constexpr std::size_t max_padding = 64;

// The offset of `needle`, or else of a prefix of it at the end of the text, or else the text's size.
std::size_t find_or_start(std::string_view text, std::string_view needle, std::size_t from) {
  if (const void* found = ::memmem(text.data() + from, text.size() - from, needle.data(), needle.size())) {
    return static_cast<const char*>(found) - text.data();
  }
  std::size_t at = std::max(from, text.size() - std::min(text.size(), needle.size() - 1));
  while (!needle.starts_with(text.substr(at))) ++at;
  return at;
}

}  // namespace

Result<MultipartParser> MultipartParser::create(std::string_view content_type) {
  const auto boundary = header_parameter(content_type, "boundary");
  if (!boundary || boundary->empty() || boundary->size() > longest_boundary) {
    return fail(Code::invalid_argument, "a multipart Content-Type needs a boundary of 1 to {} bytes", longest_boundary);
  }
  return MultipartParser(*boundary);
}

// The first delimiter needs no line end before it, so it is given one.
MultipartParser::MultipartParser(std::string_view boundary) : delimiter_("\n--" + std::string(boundary)), held_("\n") {}

void MultipartParser::feed(std::string_view piece) {
  if (held_.empty()) {
    piece_ = piece;
  } else {
    held_ += piece;
  }
}

std::string_view MultipartParser::unread() const {
  return (held_.empty() ? piece_ : std::string_view(held_)).substr(position_);
}

MultipartParser::Event MultipartParser::need_more() {
  held_ = std::string(unread());
  piece_ = "";
  position_ = 0;
  return {Event::Kind::need_more};
}

MultipartParser::Delimiter MultipartParser::find_delimiter(std::string_view text) const {
  using enum Delimiter::Kind;
  if (text.empty()) return {none, 0};
  for (std::size_t begin = 0;; ++begin) {
    begin = find_or_start(text, delimiter_, begin);
    if (begin == text.size()) return {none, begin};
    const std::size_t end = begin + delimiter_.size();
    const std::string_view after = text.substr(std::min(end, text.size()), max_padding);
    if (after.starts_with("--")) return {closes, begin};
    const std::size_t padding = std::min(after.find_first_not_of(" \t"), after.size());
    const std::string_view line_end = after.substr(padding);
    if (line_end.starts_with("\r\n") || line_end.starts_with('\n')) return {opens_part, begin, end + padding};
    if (after.size() < max_padding && (line_end.empty() || line_end == "\r" || after == "-")) return {undecided, begin};
  }
}

// The line end of the delimiter is still unread, so a part with no headers needs no case of its own.
Result<MultipartParser::Event> MultipartParser::read_headers() {
  const std::string_view text = unread();
  const std::size_t end = text.substr(0, max_header_bytes).find(newline_ + newline_);
  if (end == std::string_view::npos) {
    if (text.size() < max_header_bytes) return need_more();
    return fail(Code::invalid_argument, "the headers of a multipart part are limited to {} bytes", max_header_bytes);
  }
  std::string_view disposition;
  for (std::size_t at = 0; at < end;) {
    const std::size_t begin = at + newline_.size();
    at = text.find(newline_, begin);
    const auto [name, value] = cut(text.substr(begin, at - begin), ':');
    if (equals_ignoring_case(trim(name), "Content-Disposition")) disposition = trim(value);
  }
  // The blank line may also be the line end that the next delimiter begins with.
  lead_ = newline_.size();
  position_ += end + newline_.size();
  state_ = State::content;
  return Event{Event::Kind::part, disposition};
}

Result<MultipartParser::Event> MultipartParser::next() {
  while (state_ == State::preamble || state_ == State::content) {
    const std::string_view text = unread();
    const Delimiter found = find_delimiter(text);
    if (found.begin > 0) {
      position_ += found.begin;
      const std::size_t skipped = std::min(std::exchange(lead_, 0), found.begin);
      const std::string_view data = text.substr(skipped, found.begin - skipped);
      if (state_ == State::content && !data.empty()) return Event{Event::Kind::data, data};
    } else if (found.kind == Delimiter::Kind::closes) {
      state_ = State::done;
    } else if (found.kind == Delimiter::Kind::opens_part) {
      if (state_ == State::preamble && text[found.end] == '\r') {
        newline_.insert(0, 1, '\r');
        delimiter_.insert(0, 1, '\r');
      }
      if (!text.substr(found.end).starts_with(newline_)) {
        return fail(Code::invalid_argument, "the multipart body mixes CRLF and LF after its boundaries");
      }
      position_ += found.end;
      state_ = State::headers;
    } else {
      return need_more();
    }
  }
  return state_ == State::headers ? read_headers() : Event{Event::Kind::end};
}

}  // namespace envd::http
