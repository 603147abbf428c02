// TLS 1.2 and 1.3 as a Stream on top of another.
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
  static Result<TlsIdentity> load(const std::string& chain_file, const std::string& key_file, bool offers_http2);
  // From one text with a key and a certificate.
  static Result<TlsIdentity> from_pem(std::string_view pem);

  // NAME, if the certificate is for *.NAME and no other wildcard.
  std::string wildcard_domain() const;
  // The SHA-256 of the certificate, in hex.
  std::string fingerprint() const;
  // Returns a MeteredStream. The handshake happens inside its first read or write, under that call's timeout.
  std::unique_ptr<Stream> accept(std::unique_ptr<Stream> client) const;
  // Like `accept`, but completes the handshake first, so that a failure has a specific error.
  Task<Result<std::unique_ptr<Stream>>> accept_now(std::unique_ptr<Stream> client) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

// The roots that a client trusts.
class TlsTrust {
 public:
  // The system's roots, or those in SSL_CERT_FILE.
  static TlsTrust system();
  // The path of the file with those roots.
  static std::string system_file();
  static Result<TlsTrust> from_pem(std::string_view pem);

  // Fails unless the server proves that it is `host`.
  Task<Result<std::unique_ptr<Stream>>> connect(std::unique_ptr<Stream> server, std::string host) const;

 private:
  TlsTrust();

  std::shared_ptr<ssl_ctx_st> context_;
};

// A TLS client stream and its handshake. The caller owns the stream whether or not the handshake succeeds.
struct TlsAttempt {
  std::unique_ptr<Stream> stream;
  Task<Result<>> handshake;  // it borrows the stream
};

// Accepts any certificate, for a server that the caller authenticates by other means. `host` is sent as the SNI.
TlsAttempt connect_unverified(std::unique_ptr<Stream> server, std::string host);

// The fingerprint of the server's certificate, for a stream from `connect_unverified` after its handshake.
std::string server_fingerprint(Stream& stream);

// Loads what OpenSSL would read from files at its first use.
void prepare_tls();

}  // namespace envd::bridge
