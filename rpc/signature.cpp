#include "rpc/signature.hpp"

#include <algorithm>

#include "base/base64.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/time.hpp"

namespace envd {

Result<SignedUrl> SignedUrl::parse(std::string_view method, const http::Query& query) {
  SignedUrl url{.signature = std::string(query.get("signature")),
                .subject = fmt::format("{}:{}:{}", query.get("path"), method == "POST" ? "write" : "read",
                                       query.get("username"))};
  std::replace(url.signature.begin(), url.signature.end(), ' ', '+');  // a "+" that nobody escaped
  if (const auto text = query.find("signature_expiration")) {
    url.expiration = parse_integer<std::int64_t>(*text);
    if (!url.expiration)
      return fail(Code::invalid_argument, "signature_expiration must be an integer, in Unix seconds");
  }
  return url;
}

bool SignedUrl::was_signed_with(std::string_view token) const {
  const std::string until = expiration ? fmt::format(":{}", *expiration) : "";
  const std::string digest = to_base64(sha256(fmt::format("{}:{}{}", subject, token, until)));
  return secrets_equal(signature, fmt::format("v1_{}", cut(digest, '=').first));
}

bool SignedUrl::has_expired() const { return expiration && *expiration < Timestamp::now().seconds; }

}  // namespace envd
