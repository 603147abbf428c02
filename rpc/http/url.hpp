#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.hpp"

namespace envd::http {

// Escapes all but letters, digits and -._~
std::string percent_encode(std::string_view text);
Result<std::string> percent_decode(std::string_view text);

// A query string, decoded and in order.
class Query {
 public:
  // "+" is a space.
  static Result<Query> parse(std::string_view text);

  // The first value.
  std::optional<std::string_view> find(std::string_view name) const;
  // The same, or empty.
  std::string_view get(std::string_view name) const { return find(name).value_or(""); }
  std::vector<std::string> all(std::string_view name) const;
  auto begin() const { return pairs_.begin(); }
  auto end() const { return pairs_.end(); }

  Query& add(std::string_view name, std::string_view value);
  // Without the "?".
  std::string to_string() const;

 private:
  std::vector<std::pair<std::string, std::string>> pairs_;
};

}  // namespace envd::http
