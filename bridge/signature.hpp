#pragma once

#include <sha2.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace envd::bridge {

// The signature of a /files URL, ready to be tried against the token of one sandbox after another.
class Signature {
 public:
  // Nothing, unless this reads or writes /files with a signature.
  static std::optional<Signature> of(std::string_view method, std::string_view target);

  bool made_with(std::string_view token) const;
  bool expired() const;

 private:
  Signature() = default;

  SHA2_CTX before_token_{};  // hashed once, so that a long path costs no more when there are many sandboxes
  std::string after_token_;
  std::optional<std::int64_t> expiration_;
  std::string digest_;
};

}  // namespace envd::bridge
