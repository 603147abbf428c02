// A tool's result, and the bound on its size. No I/O.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json_writer.hpp"

namespace envd::cli::mcp {

// For the content of a result, as JSON. With the rest of its message, it stays within 256 KiB.
inline constexpr std::size_t largest_content = (256 << 10) - 2048;

struct Image {
  std::string_view mime_type;
  std::string bytes;

  std::size_t encoded_size() const { return (bytes.size() + 2) / 3 * 4 + 64; }
};

struct Answer {
  std::string text;
  std::vector<Image> images;
  bool is_error = false;
};

// How long a text is once it is escaped as JSON.
std::size_t encoded_size(std::string_view text);
// The members `content` and `isError`.
void write_answer(JsonWriter& json, const Answer& answer);

// What a command or a cell printed. It holds the first 16 MiB, and the end.
class Output {
 public:
  void add(std::string_view bytes);
  // Adds `line` on a line of its own.
  void add_line(std::string_view line);

  const std::string& held() const { return head_; }
  bool is_all_held() const { return size_ == head_.size(); }
  bool fits(std::size_t room) const { return size_ <= room && encoded_size(head_) <= room; }
  // The start and the end, in `room` bytes of JSON, around a line that says how much is missing and then `advice`.
  std::string abridged(std::size_t room, std::string_view advice) const;

 private:
  std::string head_;
  std::string tail_;
  std::size_t size_ = 0;
};

}  // namespace envd::cli::mcp
