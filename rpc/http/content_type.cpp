#include "rpc/http/content_type.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace envd::http {
namespace {

struct Row {
  std::string_view extensions;
  std::string_view type;
  std::string_view signature;
};

constexpr auto rows = std::to_array<Row>({
    {"avif", "image/avif"},
    {"css", "text/css; charset=utf-8"},
    {"csv", "text/csv; charset=utf-8"},
    {"gif", "image/gif", "GIF8"},
    {"gz tgz", "application/gzip", "\x1f\x8b\x08"},
    {"htm html", "text/html; charset=utf-8"},
    {"ico", "image/vnd.microsoft.icon"},
    {"jpeg jpg", "image/jpeg", "\xff\xd8\xff"},
    {"js mjs", "text/javascript; charset=utf-8"},
    {"json", "application/json"},
    {"md", "text/markdown; charset=utf-8"},
    {"mp3", "audio/mpeg"},
    {"mp4", "video/mp4"},
    {"pdf", "application/pdf", "%PDF-"},
    {"png", "image/png", "\x89PNG\r\n"},
    {"svg", "image/svg+xml"},
    {"tar", "application/x-tar"},
    {"txt", "text/plain; charset=utf-8"},
    {"wasm", "application/wasm"},
    {"wav", "audio/wav"},
    {"webm", "video/webm"},
    {"webp", "image/webp"},
    {"xml", "text/xml; charset=utf-8"},
    {"zip", "application/zip", "PK\3\4"},
});

bool is_binary(char c) { return static_cast<unsigned char>(c) < ' ' && !contains("\t\n\f\r\x1b", {&c, 1}); }

}  // namespace

std::string_view guess_content_type(std::string_view file_name, std::string_view start) {
  const std::size_t dot = file_name.rfind('.');
  const std::string extension = dot == std::string_view::npos ? "" : to_lower(file_name.substr(dot + 1));
  for (const Row& row : rows) {
    const auto [one, other] = cut(row.extensions, ' ');
    if (!extension.empty() && (extension == one || extension == other)) return row.type;
  }
  for (const Row& row : rows) {
    if (!row.signature.empty() && start.starts_with(row.signature)) return row.type;
  }
  start = start.substr(0, 512);
  const bool is_text = !start.empty() && std::none_of(start.begin(), start.end(), is_binary);
  return is_text ? "text/plain; charset=utf-8" : "application/octet-stream";
}

}  // namespace envd::http
