#include "rpc/http/head.hpp"

#include "base/text.hpp"

namespace envd::http {
namespace {

void append_on_one_line(std::string& out, std::string_view text) {
  for (const char c : text) out += static_cast<unsigned char>(c) < 0x20 || c == 0x7F ? ' ' : c;
}

}  // namespace

std::optional<std::string_view> Headers::find(std::string_view name) const {
  for (const auto& [key, value] : fields_) {
    if (equals_ignoring_case(key, name)) return value;
  }
  return std::nullopt;
}

bool Headers::has_token(std::string_view name, std::string_view token) const {
  for (const auto& [key, value] : fields_) {
    if (!equals_ignoring_case(key, name)) continue;
    for (const std::string_view item : split(value, ',')) {
      if (equals_ignoring_case(trim(item), token)) return true;
    }
  }
  return false;
}

void Headers::add(std::string_view name, std::string_view value) { fields_.emplace_back(name, value); }

void Headers::set(std::string_view name, std::string_view value) {
  Field field(name, value);  // first, since the views may be of the field that goes
  remove(field.first);
  fields_.push_back(std::move(field));
}

void Headers::remove(std::string_view name) {
  std::erase_if(fields_,
                [gone = std::string(name)](const Field& field) { return equals_ignoring_case(field.first, gone); });
}

void Headers::append_to(std::string& out) const {
  for (const auto& [name, value] : fields_) {
    append_on_one_line(out, name);
    out += ": ";
    append_on_one_line(out, value);
    out += "\r\n";
  }
}

std::string_view RequestHead::path() const { return cut(target, '?').first; }
std::string_view RequestHead::query() const { return cut(target, '?').second; }

std::string media_type(std::string_view content_type) { return to_lower(trim(cut(content_type, ';').first)); }

std::string_view host_without_port(std::string_view host) {
  return host.starts_with('[') ? cut(host.substr(1), ']').first : cut(host, ':').first;
}

}  // namespace envd::http
