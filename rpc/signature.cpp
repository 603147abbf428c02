#include "rpc/signature.hpp"

#include <sha2.h>

#include <algorithm>
#include <array>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "base/time.hpp"

namespace envd {
namespace {

void absorb(SHA2_CTX& context, std::string_view text) {
  SHA256Update(&context, reinterpret_cast<const std::uint8_t*>(text.data()), text.size());
}

}  // namespace

Result<SignedUrl> SignedUrl::parse(std::string_view method, const http::Query& query) {
  SignedUrl url{.signature = std::string(query.get("signature")),
                .subject = fmt::format("{}:{}:{}", query.get("path"), method == "POST" ? "write" : "read",
                                       query.get("username"))};
  std::replace(url.signature.begin(), url.signature.end(), ' ', '+');  // an unescaped "+" was decoded as a space
  if (const auto text = query.find("signature_expiration")) {
    url.expiration = parse_integer<std::int64_t>(*text);
    if (!url.expiration)
      return fail(Code::invalid_argument, "signature_expiration must be an integer, in Unix seconds");
  }
  return url;
}

std::function<bool(std::string_view)> SignedUrl::token_test() const {
  const auto [version, encoded] = cut(signature, '_');
  const std::string given = version == "v1" ? from_base64(encoded).value_or("") : "";
  if (given.size() != SHA256_DIGEST_LENGTH) return [](std::string_view) { return false; };
  SHA2_CTX before_token;
  SHA256Init(&before_token);
  absorb(before_token, subject + ":");
  return [given, before_token, until = expiration ? fmt::format(":{}", *expiration) : ""](std::string_view token) {
    SHA2_CTX context = before_token;
    absorb(context, token);
    absorb(context, until);
    std::array<std::uint8_t, SHA256_DIGEST_LENGTH> expected{};
    SHA256Final(expected.data(), &context);
    int difference = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) difference |= expected[i] ^ static_cast<std::uint8_t>(given[i]);
    return difference == 0;
  };
}

bool SignedUrl::has_expired() const { return expiration && *expiration < Timestamp::now().seconds; }

}  // namespace envd
