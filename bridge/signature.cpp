#include "bridge/signature.hpp"

#include <openssl/crypto.h>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "base/time.hpp"
#include "rpc/http/url.hpp"

namespace envd::bridge {
namespace {

void absorb(SHA2_CTX& context, std::string_view text) {
  SHA256Update(&context, reinterpret_cast<const std::uint8_t*>(text.data()), text.size());
}

}  // namespace

std::optional<Signature> Signature::of(std::string_view method, std::string_view target) {
  const auto [path, query_text] = cut(target, '?');
  if (path != "/files" || (method != "GET" && method != "HEAD" && method != "POST")) return std::nullopt;
  const auto query = http::Query::parse(query_text);
  if (!query || !query->find("signature")) return std::nullopt;

  Signature signature;
  if (const auto [version, digest] = cut(query->get("signature"), '_'); version == "v1") {
    signature.digest_ = from_base64(digest).value_or("");
  }
  signature.expiration_ = parse_integer<std::int64_t>(query->get("signature_expiration"));
  if (signature.expiration_) signature.after_token_ = fmt::format(":{}", *signature.expiration_);
  const std::string_view operation = method == "POST" ? "write" : "read";
  SHA256Init(&signature.before_token_);
  absorb(signature.before_token_, fmt::format("{}:{}:{}:", query->get("path"), operation, query->get("username")));
  return signature;
}

bool Signature::made_with(std::string_view token) const {
  if (digest_.size() != SHA256_DIGEST_LENGTH) return false;
  SHA2_CTX context = before_token_;
  absorb(context, token);
  absorb(context, after_token_);
  std::string expected(SHA256_DIGEST_LENGTH, '\0');
  SHA256Final(reinterpret_cast<std::uint8_t*>(expected.data()), &context);
  return CRYPTO_memcmp(expected.data(), digest_.data(), expected.size()) == 0;
}

bool Signature::expired() const { return expiration_ && *expiration_ < Timestamp::now().seconds; }

}  // namespace envd::bridge
