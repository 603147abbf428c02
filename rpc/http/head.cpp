#include "rpc/http/head.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace envd::http {
namespace {

void append_on_one_line(std::string& out, std::string_view text) {
  for (const char c : text) out += (static_cast<unsigned char>(c) < 0x20 && c != '\t') || c == 0x7F ? ' ' : c;
}

bool is_alphanumeric_or(std::string_view others, std::string_view text) {
  return std::ranges::all_of(text, [others](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || others.find(c) != std::string_view::npos;
  });
}

}  // namespace

std::optional<std::string_view> Headers::find(std::string_view name) const {
  for (const auto& [key, value] : fields_) {
    if (equals_ignoring_case(key, name)) return value;
  }
  return std::nullopt;
}

std::string Headers::joined(std::string_view name) const {
  std::string list;
  for (const auto& [key, value] : fields_) {
    if (equals_ignoring_case(key, name) && !value.empty()) list.append(list.empty() ? "" : ", ").append(value);
  }
  return list;
}

std::size_t Headers::count(std::string_view name) const {
  return std::ranges::count_if(fields_, [name](const Field& field) { return equals_ignoring_case(field.first, name); });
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
  Field field(name, value);  // copy first: the views may point into the field being removed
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

bool is_valid_host(std::string_view host) {
  const bool is_literal = host.starts_with('[');
  if (is_literal && !contains(host, "]")) return false;
  const std::string_view name = host_without_port(host);
  const std::string_view port = host.substr(name.size() + (is_literal ? 2 : 0));
  return is_alphanumeric_or(is_literal ? "-._~%:" : "-._~%!$&'()*+,;=", name) &&
         (port.empty() || (port[0] == ':' && port.find_first_not_of("0123456789", 1) == std::string_view::npos));
}

}  // namespace envd::http
