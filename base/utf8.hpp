#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace envd {

struct CodePoint {
  char32_t value;    // U+FFFD if not valid
  std::size_t size;  // bytes taken; 1 if not valid
  bool valid;
};

// `text` is not empty.
CodePoint first_code_point(std::string_view text);
bool is_utf8(std::string_view text);
// Each byte that is not part of a character becomes U+FFFD.
std::string to_valid_utf8(std::string_view text);
// How many bytes at the end begin a character that more input could complete.
std::size_t incomplete_utf8_tail(std::string_view text);
// Safe to show on a terminal: stray bytes, and characters that control it, reorder text or are invisible, become \n,
// \x1b, \u202e and the like.
std::string printable(std::string_view text);
// The same for a JSON text, whose value stays as it is.
std::string printable_json(std::string_view json);
// The start of a caller's text, made printable, for an error that quotes it.
inline std::string excerpt(std::string_view text) { return printable(text.substr(0, 80)); }

}  // namespace envd
