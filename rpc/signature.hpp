#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "rpc/http/url.hpp"

namespace envd {

// A /files URL that stands in for the token, for one path, one user and either reading or writing.
struct SignedUrl {
  static Result<SignedUrl> parse(std::string_view method, const http::Query& query);

  bool was_signed_with(std::string_view token) const { return token_test()(token); }
  // The same check, for trying many tokens: the path is hashed only once.
  std::function<bool(std::string_view token)> token_test() const;
  bool has_expired() const;

  std::string signature;  // empty if there is none
  std::string subject;    // "<path>:<read or write>:<username>"
  std::optional<std::int64_t> expiration;
};

}  // namespace envd
