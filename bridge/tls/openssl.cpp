#include "bridge/tls/openssl.hpp"

#include <cstring>

#include <openssl/err.h>

namespace envd::bridge {

std::string take_error() {
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::strerror(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason ? reason : "the connection ended";
}

Bio reader_of(std::string_view text) { return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free}; }

Key read_key(std::string_view pem) {
  return {PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, no_password, nullptr), EVP_PKEY_free};
}

Certificate read_certificate(std::string_view pem) {
  return {PEM_read_bio_X509(reader_of(pem).get(), nullptr, no_password, nullptr), X509_free};
}

}  // namespace envd::bridge
