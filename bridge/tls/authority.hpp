// The certificate authority that guests trust, and the leaves that it signs for the hosts whose traffic is decrypted.
#pragma once

#include <memory>
#include <string>

#include "base/result.hpp"

struct evp_pkey_st;
struct x509_st;

namespace envd::bridge {

// Copies share one key, and any thread may use them.
class Authority {
 public:
  // A new key and certificate, as PEM.
  static Result<std::string> generate();
  static Result<Authority> from_pem(std::string_view pem);

  std::string certificate() const;
  // A new key, and a certificate for this one name or IP address that is good for 30 days, as PEM.
  Result<std::string> issue(const std::string& host) const;

 private:
  std::shared_ptr<evp_pkey_st> key_;
  std::shared_ptr<x509_st> certificate_;
};

}  // namespace envd::bridge
