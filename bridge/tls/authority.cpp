#include "bridge/tls/authority.hpp"

#include <span>
#include <vector>

#include <openssl/x509v3.h>

#include "base/secret.hpp"
#include "bridge/tls/openssl.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {
namespace {

constexpr long day = 24L * 3600;
// Certificates are backdated, since the clock of a guest that its owner has restored may be far behind.
constexpr long backdating = 365 * day;

struct Profile {
  std::string common_name;
  long lifetime;
  std::vector<std::pair<int, std::string>> extensions;
};

std::string text_of(const Bio& memory) {
  char* data = nullptr;
  const long size = BIO_ctrl(memory.get(), BIO_CTRL_INFO, 0, static_cast<void*>(&data));
  return {data, static_cast<std::size_t>(size)};
}

bool add_extensions(X509* certificate, X509* issuer, const Profile& profile) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : profile.extensions) {
    const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()), X509_EXTENSION_free);
    if (!extension || X509_add_ext(certificate, extension.get(), -1) != 1) return false;
  }
  return true;
}

// With no issuer, the certificate is self-signed.
Result<std::string> make_key_and_certificate(const Profile& profile, X509* issuer, EVP_PKEY* issuer_key) {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const Certificate owned(X509_new(), X509_free);
  X509* certificate = owned.get();
  if (!issuer) issuer = certificate;
  const Bio pem(BIO_new(BIO_s_mem()), BIO_free);
  const auto bytes = [](const std::string& text) { return reinterpret_cast<const unsigned char*>(text.c_str()); };
  const std::string serial = "\x01" + random_bytes(15);
  const bool made =
      key && certificate && pem && X509_set_version(certificate, X509_VERSION_3) &&
      ASN1_STRING_set(X509_get_serialNumber(certificate), serial.data(), static_cast<int>(serial.size())) &&
      X509_gmtime_adj(X509_getm_notBefore(certificate), -backdating) &&
      X509_gmtime_adj(X509_getm_notAfter(certificate), profile.lifetime) &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC, bytes(profile.common_name), -1,
                                 -1, 0) &&
      X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) && X509_set_pubkey(certificate, key.get()) &&
      add_extensions(certificate, issuer, profile) &&
      X509_sign(certificate, issuer_key ? issuer_key : key.get(), EVP_sha256()) &&
      PEM_write_bio_PrivateKey(pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) &&
      PEM_write_bio_X509(pem.get(), certificate);
  if (!made) return fail(Code::internal, "cannot make a certificate: {}", take_error());
  return text_of(pem);
}

}  // namespace

// Strict verifiers, such as Python's since 3.13, require the key usage and both key identifiers.
Result<std::string> Authority::generate() {
  const Profile profile{"envd egress CA " + random_id(8),
                        20L * 365 * day,
                        {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                         {NID_key_usage, "critical,keyCertSign,cRLSign"},
                         {NID_subject_key_identifier, "hash"}}};
  return make_key_and_certificate(profile, nullptr, nullptr);
}

Result<Authority> Authority::from_pem(std::string_view pem) {
  Authority authority;
  authority.key_ = read_key(pem);
  authority.certificate_ = read_certificate(pem);
  if (authority.key_ && authority.certificate_ &&
      X509_check_private_key(authority.certificate_.get(), authority.key_.get()) == 1) {
    return authority;
  }
  return fail(Code::invalid_argument, "it is not a PEM certificate with its key: {}", take_error());
}

std::string Authority::certificate() const {
  const Bio pem(BIO_new(BIO_s_mem()), BIO_free);
  PEM_write_bio_X509(pem.get(), certificate_.get());
  return text_of(pem);
}

Result<std::string> Authority::issue(const std::string& host) const {
  const Profile profile{host.size() <= ub_common_name ? host : "envd egress",
                        30 * day,
                        {{NID_basic_constraints, "critical,CA:FALSE"},
                         {NID_key_usage, "critical,digitalSignature"},
                         {NID_ext_key_usage, "serverAuth"},
                         {NID_subject_key_identifier, "hash"},
                         {NID_authority_key_identifier, "keyid"},
                         {NID_subject_alt_name, (is_ip_address(host) ? "IP:" : "DNS:") + host}}};
  return make_key_and_certificate(profile, certificate_.get(), key_.get());
}

}  // namespace envd::bridge
