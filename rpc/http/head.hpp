#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace envd::http {

// In the order given. Names match whatever their case.
class Headers {
 public:
  using Field = std::pair<std::string, std::string>;

  // The first value.
  std::optional<std::string_view> find(std::string_view name) const;
  // The same, or empty.
  std::string_view get(std::string_view name) const { return find(name).value_or(""); }
  // All values, as one comma-separated list.
  std::string joined(std::string_view name) const;
  std::size_t count(std::string_view name) const;
  // Whether the comma-separated values include `token`, as in "Connection: keep-alive, Upgrade".
  bool has_token(std::string_view name, std::string_view token) const;

  void add(std::string_view name, std::string_view value);
  void set(std::string_view name, std::string_view value);
  void remove(std::string_view name);

  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }
  std::size_t size() const { return fields_.size(); }

  // Appends "name: value" lines. A control character other than tab becomes a space, so no value can start a line.
  void append_to(std::string& out) const;

 private:
  std::vector<Field> fields_;
};

struct RequestHead {
  // Both still percent-encoded.
  std::string_view path() const;
  std::string_view query() const;

  std::string method;
  std::string target;
  Headers headers;
  int version = 11;  // or 10, or 20
};

struct ResponseHead {
  int status = 0;
  Headers headers;
  int version = 11;
};

// "text/html", in lower case, from "Text/HTML; charset=utf-8".
std::string media_type(std::string_view content_type);
// "Example.com" from "Example.com:80", and "::1" from "[::1]:80".
std::string_view host_without_port(std::string_view host);
// Whether it has the syntax of a Host field, which may be empty.
bool is_valid_host(std::string_view host);

}  // namespace envd::http
