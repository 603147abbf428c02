#pragma once

#include <string>
#include <string_view>

#include "base/fields.hpp"
#include "base/result.hpp"

namespace envd::http {

// Parses a multipart body piece by piece, in bounded memory and mostly without copying. Does no I/O.
// Lines may end in CRLF or, if the first boundary's does, in LF alone.
class MultipartParser {
 public:
  struct Event {
    enum class Kind { need_more, part, data, end };
    Kind kind;
    std::string_view text;  // a part's Content-Disposition, or the data; valid until the next call
  };

  static constexpr std::size_t max_header_bytes = 32 << 10;

  // Takes the boundary from a Content-Type.
  static Result<MultipartParser> create(std::string_view content_type);

  // Call only at the start and after `need_more`. The piece must stay valid until the next `need_more`.
  void feed(std::string_view piece);
  // Any input after `end` is ignored.
  Result<Event> next();

  // For an upgrade: before the first piece, or after `need_more`, the object serves as its own saved state.
  MultipartParser() = default;
  void describe(Fields& f) {
    f.number(1, "state", state_)
        .bytes(2, "newline", newline_)
        .bytes(3, "delimiter", delimiter_)
        .bytes(4, "held", held_);
    f.add(5, "lead", lead_);
  }

 private:
  enum class State { preamble, headers, content, done };
  struct Delimiter {
    enum class Kind { none, undecided, opens_part, closes };
    Kind kind;
    std::size_t begin;
    std::size_t end = 0;
  };

  explicit MultipartParser(std::string_view boundary);
  std::string_view unread() const;
  Delimiter find_delimiter(std::string_view text) const;
  Result<Event> read_headers();
  Event need_more();

  State state_ = State::preamble;
  std::string newline_ = "\n";
  std::string delimiter_;
  std::string held_;  // unparsed rest of earlier pieces, followed by the current one
  std::string_view piece_;
  std::size_t position_ = 0;
  std::size_t lead_ = 0;  // unread bytes that may begin a delimiter but are not content
};

}  // namespace envd::http
