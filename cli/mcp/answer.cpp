#include "cli/mcp/answer.hpp"

#include <fmt/core.h>

#include "base/utf8.hpp"

namespace envd::cli::mcp {
namespace {

constexpr std::size_t largest_head = 16 << 20;
// The size of the start and of the end in abridged output. The whole is saved to a file, so more would only fill the
// model's context.
constexpr std::size_t largest_part = 16 << 10;

}  // namespace

std::size_t encoded_size(std::string_view text) {
  std::string encoded;
  JsonWriter(encoded).value(text);
  return encoded.size();
}

void write_answer(JsonWriter& json, const Answer& answer) {
  json.key("content").begin_array();
  if (!answer.text.empty()) json.begin_object().member("type", "text").member("text", answer.text).end_object();
  for (const Image& image : answer.images) {
    json.begin_object().member("type", "image").member("mimeType", image.mime_type);
    json.key("data").base64(image.bytes).end_object();
  }
  json.end_array().member("isError", answer.is_error);
}

void Output::add(std::string_view bytes) {
  size_ += bytes.size();
  head_ += bytes.substr(0, largest_head - head_.size());
  tail_ += bytes;
  if (tail_.size() > 2 * largest_part) tail_.erase(0, tail_.size() - largest_part);
}

void Output::add_line(std::string_view line) {
  if (size_ > 0 && !tail_.ends_with('\n')) add("\n");
  add(line);
  if (!line.ends_with('\n')) add("\n");
}

std::string Output::abridged(std::size_t room, std::string_view advice) const {
  for (std::size_t part = std::min(largest_part, size_ / 2);; part /= 2) {
    std::string_view start = std::string_view(head_).substr(0, part);
    start.remove_suffix(incomplete_utf8_tail(start));
    std::string_view end = std::string_view(tail_).substr(tail_.size() - part);
    while (!end.empty() && (end.front() & 0xC0) == 0x80) end.remove_prefix(1);
    std::string text =
        fmt::format("{}\n[{} bytes are left out here. {}]\n{}", start, size_ - start.size() - end.size(), advice, end);
    if (part == 0 || encoded_size(text) <= room) return text;
  }
}

}  // namespace envd::cli::mcp
