#include "bridge/egress/worker/certificates.hpp"

namespace envd::egress {
namespace {

constexpr std::size_t largest_bundle = 16 << 20;
constexpr std::size_t max_identities = 64;

}  // namespace

Result<bridge::TlsTrust> Certificates::roots() {
  if (!roots_) {
    const Result<std::string> pem = read_all(roots_file_.get(), largest_bundle);
    roots_ = pem ? bridge::TlsTrust::from_pem(*pem) : pem.error();
  }
  return *roots_;
}

Result<bridge::TlsIdentity> Certificates::identity(const std::string& pem) {
  if (const auto kept = identities_.find(pem); kept != identities_.end()) return kept->second;
  TRY_LET(parsed, bridge::TlsIdentity::from_pem(pem));
  if (identities_.size() >= max_identities) identities_.clear();
  return identities_[pem] = std::move(parsed);
}

}  // namespace envd::egress
