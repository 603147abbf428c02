#include "bridge/tls/tls.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/task_group.hpp"
#include "base/text.hpp"
#include "bridge/tls/allocations.hpp"
#include "bridge/tls/openssl.hpp"
#include "rpc/address.hpp"
#include "rpc/metered_stream.hpp"

namespace envd::bridge {
namespace {

using Context = std::shared_ptr<SSL_CTX>;

constexpr std::size_t record_size = SSL3_RT_MAX_PLAIN_LENGTH;
// The limit on reads in one OpenSSL call; a record takes about two. Without it, a peer could keep the call from ever
// returning by sending empty records.
constexpr int max_reads = 1024;
constexpr std::string_view plain_http_answer =
    "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 31\r\nConnection: close\r\n\r\n"
    "This port speaks HTTPS, only.\r\n";

Context make_context(const SSL_METHOD* method) {
  Context context(SSL_CTX_new(method), SSL_CTX_free);
  if (!context) throw std::bad_alloc();
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // Accept EOF without close_notify, which few clients send. HTTP's own framing detects a truncated body.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  // Session tickets allow resumption with no server-side cache.
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

// `ours` is a protocol list in ALPN wire format, most preferred first.
int choose_protocol(SSL*, const unsigned char** chosen, unsigned char* size, const unsigned char* offered,
                    unsigned offered_size, void* ours) {
  const int outcome =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, static_cast<unsigned char*>(ours),
                            std::strlen(static_cast<char*>(ours)), offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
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

// A BIO that reads from and writes to the underlying Stream.
struct Carrier {
  static const BIO_METHOD* method() {
    static const BIO_METHOD* const shared = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");
      BIO_meth_set_read(made, read);
      BIO_meth_set_write(made, write);
      BIO_meth_set_ctrl(made, control);
      return made;
    }();
    return shared;
  }

  static Carrier& of(BIO* bio) { return *static_cast<Carrier*>(BIO_get_data(bio)); }

  static int report(BIO* bio, Transfer moved, int direction) {
    BIO_clear_retry_flags(bio);
    if (moved.would_block()) BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    errno = moved.error;
    return moved.error == 0 ? static_cast<int>(moved.bytes) : -1;
  }

  static int read(BIO* bio, char* into, int size) {
    if (++of(bio).reads > max_reads) return report(bio, {0, EPROTO}, BIO_FLAGS_READ);
    const Transfer got = of(bio).stream.try_read({into, static_cast<std::size_t>(size)});
    of(bio).has_ended = got.bytes == 0 && got.error == 0;
    return report(bio, got, BIO_FLAGS_READ);
  }

  static int write(BIO* bio, const char* data, int size) {
    const std::string_view piece(data, size);
    Transfer sent;
    // A framed stream may first write only its own header, and report no payload bytes, so repeat.
    while (size > 0 && sent.bytes == 0 && sent.error == 0) sent = of(bio).stream.try_write({&piece, 1});
    return report(bio, sent, BIO_FLAGS_WRITE);
  }

  static long control(BIO* bio, int command, long, void*) {
    return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && of(bio).has_ended);
  }

  Stream& stream;
  bool has_ended = false;
  int reads = 0;
};

class TlsStream final : public MeteredStream {
 public:
  TlsStream(std::unique_ptr<Stream> carrier, SSL_CTX* context) : MeteredStream(std::move(carrier)), carrier_{inner()} {
    ssl_.reset(metered([context] { return SSL_new(context); }));
    BIO* bio = ssl_ ? BIO_new(Carrier::method()) : nullptr;
    if (!bio) throw std::bad_alloc();
    BIO_set_data(bio, &carrier_);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl(), bio, bio);
  }

  SSL* ssl() const { return ssl_.get(); }
  int fd() const override { return carrier_.stream.fd(); }
  Event::Wait readable() override { return wait_for(read_wants_); }
  Event::Wait writable() override { return wait_for(write_wants_); }

  Task<Result<>> handshake() {
    while (true) {
      const int kind = SSL_get_error(ssl(), metered([this] { return SSL_do_handshake(ssl()); }));
      if (kind == SSL_ERROR_NONE) co_return {};
      if (kind != SSL_ERROR_WANT_READ && kind != SSL_ERROR_WANT_WRITE) break;
      co_await wait_for(kind);
    }
    if (carrier_.reads > max_reads) co_return Error(Code::unavailable, "the peer sent too many records");
    const long verdict = SSL_get_verify_result(ssl());
    co_return Error(Code::unavailable, verdict == X509_V_OK ? take_error() : X509_verify_cert_error_string(verdict));
  }

  Transfer try_read(std::span<char> into) override {
    std::size_t total = 0;
    while (total < into.size() && failure_ == 0) {
      std::size_t got = 0;
      if (metered([&] { return SSL_read_ex(ssl(), into.data() + total, into.size() - total, &got); }) != 1) {
        const int error = explain(read_wants_);
        return {total, total > 0 ? 0 : error};
      }
      total += got;
      // Only a full record suggests that more has arrived.
      if (got < record_size) break;
    }
    return {total, total > 0 ? 0 : failure_};
  }

  // After EAGAIN, OpenSSL must be given the same bytes again. Callers do that, since they resume where they stopped.
  Transfer try_write(std::span<const std::string_view> pieces) override {
    std::array<char, record_size> scratch;
    std::size_t total = 0;
    while (failure_ == 0) {
      const std::string_view record = next_record(pieces, total, scratch);
      if (record.empty()) break;
      std::size_t sent = 0;
      if (metered([&] { return SSL_write_ex(ssl(), record.data(), record.size(), &sent); }) != 1) {
        const int error = explain(write_wants_);
        if (total > 0) break;
        return {0, error == 0 ? EPIPE : error};
      }
      total += sent;
    }
    return {total, total > 0 ? 0 : failure_};
  }

  void shutdown_write() override {
    if (closing_.size() == 0) closing_.spawn(send_close_notify());
  }

 private:
  // Makes one call to OpenSSL, and counts what that allocates and frees as this stream's.
  template <class Call>
  std::invoke_result_t<Call> metered(Call call) {
    ERR_clear_error();
    carrier_.reads = 0;
    const std::ptrdiff_t before = openssl_balance();
    const auto result = call();
    const int os_errno = errno;
    set_footprint(std::max<std::ptrdiff_t>(static_cast<std::ptrdiff_t>(footprint()) + openssl_balance() - before, 0));
    errno = os_errno;
    return result;
  }

  Event::Wait wait_for(int want) { return want == SSL_ERROR_WANT_WRITE ? inner().writable() : inner().readable(); }

  Task<> send_close_notify() {
    const auto send = [this] { return SSL_shutdown(ssl()); };
    while (failure_ == 0 && SSL_is_init_finished(ssl()) && metered(send) < 0 && SSL_want_write(ssl())) {
      co_await inner().writable();
    }
    ERR_clear_error();
    inner().shutdown_write();
  }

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
    if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST) inner().try_write({&plain_http_answer, 1});
    log::debug("TLS failed", {{"error", take_error()}});
    return failure_ = EPROTO;
  }

  Carrier carrier_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_{nullptr, SSL_free};
  int read_wants_ = SSL_ERROR_WANT_READ;
  int write_wants_ = SSL_ERROR_WANT_WRITE;
  int failure_ = 0;  // the fatal errno, after which OpenSSL must not be called again
  TaskGroup closing_;
};

Context make_server_context(bool offers_http2) {
  Context context = make_context(TLS_server_method());
  const char* protocols = offers_http2 ? "\x02h2\x08http/1.1" : "\x08http/1.1";
  SSL_CTX_set_alpn_select_cb(context.get(), choose_protocol, const_cast<char*>(protocols));
  SSL_CTX_set_default_passwd_cb(context.get(), no_password);
  return context;
}

std::string fingerprint_of(const X509* certificate) {
  std::string digest(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  if (certificate) X509_digest(certificate, EVP_sha256(), reinterpret_cast<unsigned char*>(digest.data()), &size);
  return to_hex(digest.substr(0, size));
}

}  // namespace

Result<TlsIdentity> TlsIdentity::load(const std::string& chain_file, const std::string& key_file, bool offers_http2) {
  TlsIdentity identity;
  identity.context_ = make_server_context(offers_http2);
  SSL_CTX* context = identity.context_.get();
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

Result<TlsIdentity> TlsIdentity::from_pem(std::string_view pem) {
  TlsIdentity identity;
  identity.context_ = make_server_context(false);
  if (SSL_CTX_use_certificate(identity.context_.get(), read_certificate(pem).get()) != 1 ||
      SSL_CTX_use_PrivateKey(identity.context_.get(), read_key(pem).get()) != 1) {
    return fail(Code::invalid_argument, "it is not a PEM certificate with its key: {}", take_error());
  }
  return identity;
}

std::string TlsIdentity::fingerprint() const { return fingerprint_of(SSL_CTX_get0_certificate(context_.get())); }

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

std::unique_ptr<Stream> TlsIdentity::accept(std::unique_ptr<Stream> client) const {
  auto stream = std::make_unique<TlsStream>(std::move(client), context_.get());
  SSL_set_accept_state(stream->ssl());
  return stream;
}

Task<Result<std::unique_ptr<Stream>>> TlsIdentity::accept_now(std::unique_ptr<Stream> client) const {
  std::unique_ptr<Stream> stream = accept(std::move(client));
  CO_TRY(co_await static_cast<TlsStream&>(*stream).handshake());
  co_return std::move(stream);
}

TlsTrust::TlsTrust() : context_(make_context(TLS_client_method())) {
  SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
}

TlsTrust TlsTrust::system() {
  TlsTrust trust;
  SSL_CTX_set_default_verify_paths(trust.context_.get());
  return trust;
}

std::string TlsTrust::system_file() {
  const char* chosen = std::getenv(X509_get_default_cert_file_env());
  return chosen && *chosen != '\0' ? chosen : X509_get_default_cert_file();
}

Result<TlsTrust> TlsTrust::from_pem(std::string_view pem) {
  TlsTrust trust;
  const Bio text = reader_of(pem);
  std::size_t count = 0;
  while (X509* root = PEM_read_bio_X509_AUX(text.get(), nullptr, no_password, nullptr)) {
    count += X509_STORE_add_cert(SSL_CTX_get_cert_store(trust.context_.get()), root);
    X509_free(root);
  }
  ERR_clear_error();
  if (count == 0) return fail(Code::invalid_argument, "it holds no PEM certificate");
  return trust;
}

Task<Result<std::unique_ptr<Stream>>> TlsTrust::connect(std::unique_ptr<Stream> server, std::string host) const {
  auto stream = std::make_unique<TlsStream>(std::move(server), context_.get());
  SSL* ssl = stream->ssl();
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) != 1) {
    if (SSL_set1_host(ssl, host.c_str()) != 1) co_return fail(Code::invalid_argument, "'{}' is not a host", host);
    SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host.data());
  }
  SSL_set_connect_state(ssl);
  const Result<> shaken = co_await stream->handshake();
  if (!shaken) co_return shaken.error().with_context(fmt::format("TLS with {} failed", host));
  co_return std::move(stream);
}

TlsAttempt connect_unverified(std::unique_ptr<Stream> server, std::string host) {
  static const Context context = [] {
    Context made = make_context(TLS_client_method());
    // Even with no verification asked for, OpenSSL would build the chain and check its signatures.
    SSL_CTX_set_cert_verify_callback(made.get(), [](X509_STORE_CTX*, void*) { return 1; }, nullptr);
    return made;
  }();
  auto stream = std::make_unique<TlsStream>(std::move(server), context.get());
  if (host.ends_with('.')) host.pop_back();
  if (!host.empty() && !is_ip_address(host)) {
    SSL_ctrl(stream->ssl(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host.data());
  }
  SSL_set_connect_state(stream->ssl());
  Task<Result<>> handshake = stream->handshake();
  return {std::move(stream), std::move(handshake)};
}

std::string server_fingerprint(Stream& stream) {
  return fingerprint_of(SSL_get0_peer_certificate(static_cast<TlsStream&>(stream).ssl()));
}

void prepare_tls() { OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG | OPENSSL_INIT_LOAD_SSL_STRINGS, nullptr); }

}  // namespace envd::bridge
