#include "bridge/tls.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <vector>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/log.hpp"
#include "base/text.hpp"

namespace envd::bridge {
namespace {

using Context = std::shared_ptr<SSL_CTX>;

constexpr std::size_t record_size = SSL3_RT_MAX_PLAIN_LENGTH;
constexpr std::string_view plain_http_answer =
    "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 31\r\nConnection: close\r\n\r\n"
    "This port speaks HTTPS, only.\r\n";

std::string take_error() {
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::strerror(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason ? reason : "the connection ended";
}

Context make_context(const SSL_METHOD* method) {
  Context context(SSL_CTX_new(method), SSL_CTX_free);
  if (!context) throw std::bad_alloc();
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // HTTP's own framing tells a cut body from a whole one, and few clients say goodbye.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  // Tickets resume sessions with nothing kept here.
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

int choose_http_1(SSL*, const unsigned char** chosen, unsigned char* size, const unsigned char* offered,
                  unsigned offered_size, void*) {
  constexpr std::string_view wanted = "\x08http/1.1";
  const std::size_t place = std::string_view(reinterpret_cast<const char*>(offered), offered_size).find(wanted);
  if (place == std::string_view::npos) return SSL_TLSEXT_ERR_NOACK;
  *chosen = offered + place + 1;
  *size = wanted.size() - 1;
  return SSL_TLSEXT_ERR_OK;
}

// The next record's worth of `pieces`, after `skip` bytes. Small pieces are joined in `scratch`, to share a packet.
std::string_view next_record(std::span<const std::string_view> pieces, std::size_t skip, std::span<char> scratch) {
  std::size_t filled = 0;
  for (std::string_view piece : pieces) {
    const std::size_t skipped = std::min(skip, piece.size());
    skip -= skipped;
    piece.remove_prefix(skipped);
    if (filled == 0 && piece.size() >= scratch.size()) return piece.substr(0, scratch.size());
    filled += piece.copy(scratch.data() + filled, scratch.size() - filled);
  }
  return {scratch.data(), filled};
}

class TlsStream final : public Stream {
 public:
  TlsStream(Fd socket, SSL_CTX* context) : Stream(std::move(socket)), ssl_(SSL_new(context), SSL_free) {
    if (!ssl_ || SSL_set_fd(ssl(), fd()) != 1) throw std::bad_alloc();
  }

  SSL* ssl() const { return ssl_.get(); }
  bool is_plain() const override { return false; }
  Event::Wait readable() override { return wait_for(read_wants_); }
  Event::Wait writable() override { return wait_for(write_wants_); }
  Event::Wait wait_for(int want) { return want == SSL_ERROR_WANT_WRITE ? Stream::writable() : Stream::readable(); }

  Transfer try_read(std::span<char> into) override {
    std::size_t total = 0;
    while (total < into.size() && failure_ == 0) {
      std::size_t got = 0;
      ERR_clear_error();
      if (SSL_read_ex(ssl(), into.data() + total, into.size() - total, &got) != 1) {
        const int error = explain(read_wants_);
        return {total, total > 0 ? 0 : error};
      }
      total += got;
      // Only a full record suggests that more has arrived.
      if (got < record_size) break;
    }
    return {total, total > 0 ? 0 : failure_};
  }

  // After "would block", OpenSSL must be offered the same bytes again: callers do, as they go on where they stopped.
  Transfer try_write(std::span<const std::string_view> pieces) override {
    std::array<char, record_size> scratch;
    std::size_t total = 0;
    while (failure_ == 0) {
      const std::string_view record = next_record(pieces, total, scratch);
      if (record.empty()) break;
      std::size_t sent = 0;
      ERR_clear_error();
      if (SSL_write_ex(ssl(), record.data(), record.size(), &sent) != 1) {
        const int error = explain(write_wants_);
        if (total > 0) break;
        return {0, error == 0 ? EPIPE : error};
      }
      total += sent;
    }
    return {total, total > 0 ? 0 : failure_};
  }

  void shutdown_write() override {
    if (failure_ == 0 && SSL_is_init_finished(ssl())) SSL_shutdown(ssl());
    ERR_clear_error();
    Stream::shutdown_write();
  }

 private:
  // The errno for a call that moved nothing, or 0 for end-of-file.
  int explain(int& wants) {
    const int os_errno = errno;
    const int kind = SSL_get_error(ssl(), 0);
    if (kind == SSL_ERROR_ZERO_RETURN) return 0;
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) {
      wants = kind;
      return EAGAIN;
    }
    if (kind == SSL_ERROR_SYSCALL) return failure_ = os_errno == 0 || os_errno == EAGAIN ? ECONNRESET : os_errno;
    if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST) Stream::try_write({&plain_http_answer, 1});
    log::debug("TLS failed", {{"error", take_error()}});
    return failure_ = EPROTO;
  }

  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
  int read_wants_ = SSL_ERROR_WANT_READ;
  int write_wants_ = SSL_ERROR_WANT_WRITE;
  int failure_ = 0;  // after one, OpenSSL must not be called again
};

}  // namespace

Result<TlsIdentity> TlsIdentity::load(const std::string& chain_file, const std::string& key_file) {
  TlsIdentity identity;
  identity.context_ = make_context(TLS_server_method());
  SSL_CTX* context = identity.context_.get();
  SSL_CTX_set_alpn_select_cb(context, choose_http_1, nullptr);
  // OpenSSL would otherwise ask the terminal for the password of an encrypted key.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, chain_file.c_str()) != 1) {
    return fail(Code::invalid_argument, "cannot use '{}' as a PEM certificate: {}", chain_file, take_error());
  }
  if (SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return fail(Code::invalid_argument, "cannot use '{}' as the unencrypted PEM key of '{}': {}", key_file, chain_file,
                take_error());
  }
  return identity;
}

std::string TlsIdentity::wildcard_domain() const {
  const X509* certificate = SSL_CTX_get0_certificate(context_.get());
  const std::unique_ptr<GENERAL_NAMES, decltype(&GENERAL_NAMES_free)> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  std::vector<std::string> found;
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), i);
    if (name->type != GEN_DNS) continue;
    const unsigned char* bytes = ASN1_STRING_get0_data(name->d.dNSName);
    const std::string text(bytes, bytes + ASN1_STRING_length(name->d.dNSName));
    if (text.starts_with("*.")) found.push_back(to_lower(text.substr(2)));
  }
  return found.size() == 1 ? found.front() : "";
}

std::unique_ptr<Stream> TlsIdentity::accept(Fd socket) const {
  auto stream = std::make_unique<TlsStream>(std::move(socket), context_.get());
  SSL_set_accept_state(stream->ssl());
  return stream;
}

Task<Result<std::unique_ptr<Stream>>> connect_tls(Fd socket, std::string host) {
  const Context context = make_context(TLS_client_method());
  SSL_CTX_set_default_verify_paths(context.get());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  auto stream = std::make_unique<TlsStream>(std::move(socket), context.get());
  SSL* ssl = stream->ssl();
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) != 1) {
    if (SSL_set1_host(ssl, host.c_str()) != 1) co_return fail(Code::invalid_argument, "'{}' is not a host", host);
    SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host.data());
  }
  while (true) {
    ERR_clear_error();
    const int kind = SSL_get_error(ssl, SSL_connect(ssl));
    if (kind == SSL_ERROR_NONE) co_return std::move(stream);
    if (kind != SSL_ERROR_WANT_READ && kind != SSL_ERROR_WANT_WRITE) break;
    co_await stream->wait_for(kind);
  }
  const long verdict = SSL_get_verify_result(ssl);
  const std::string reason = verdict == X509_V_OK ? take_error() : X509_verify_cert_error_string(verdict);
  co_return fail(Code::unavailable, "TLS with {} failed: {}", host, reason);
}

}  // namespace envd::bridge
