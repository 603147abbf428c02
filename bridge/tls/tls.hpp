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
  // The handshake happens inside the first read or write, under whatever bounds that. It is a MeteredStream.
  std::unique_ptr<Stream> accept(std::unique_ptr<Stream> client) const;
  // The same with the handshake first, so that its failure has a reason.
  Task<Result<std::unique_ptr<Stream>>> accept_now(std::unique_ptr<Stream> client) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

// The roots that a client trusts.
class TlsTrust {
 public:
  // The system's, or those of SSL_CERT_FILE.
  static TlsTrust system();
  // The file that has those.
  static std::string system_file();
  static Result<TlsTrust> from_pem(std::string_view pem);

  // Fails unless the server proves that it is `host`.
  Task<Result<std::unique_ptr<Stream>>> connect(std::unique_ptr<Stream> server, std::string host) const;

 private:
  TlsTrust();

  std::shared_ptr<ssl_ctx_st> context_;
};

// A client's stream, which is its caller's to close whatever becomes of the handshake.
struct TlsAttempt {
  std::unique_ptr<Stream> stream;
  Task<Result<>> handshake;  // it borrows the stream
};

// Accepts any certificate: for a server whose identity the carrier proves already. `host` is sent as the SNI.
TlsAttempt connect_unverified(std::unique_ptr<Stream> server, std::string host);

// Of the certificate that the server showed, for a stream of `connect_unverified` after its handshake.
std::string server_fingerprint(Stream& stream);

// Loads what OpenSSL would read from files at its first use.
void prepare_tls();

}  // namespace envd::bridge
