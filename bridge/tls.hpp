// TLS 1.2 and 1.3 as a Stream. The handshake happens inside the first read or write, under whatever bounds that.
#pragma once

#include <memory>
#include <string>

#include "base/result.hpp"
#include "base/stream.hpp"

struct ssl_ctx_st;

namespace envd::bridge {

// A certificate chain with its key. Streams keep what they need of it, so it may be replaced while they are open.
class TlsIdentity {
 public:
  // Reads PEM files; it may block.
  static Result<TlsIdentity> load(const std::string& chain_file, const std::string& key_file);

  // NAME, if the certificate is for *.NAME and no other wildcard.
  std::string wildcard_domain() const;
  std::unique_ptr<Stream> accept(Fd socket) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

// A client's stream. It checks `host` against the system's CAs, or those of SSL_CERT_FILE.
Task<Result<std::unique_ptr<Stream>>> connect_tls(Fd socket, std::string host);

}  // namespace envd::bridge
