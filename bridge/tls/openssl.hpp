// OpenSSL helpers shared by the files of this folder.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <openssl/pem.h>

namespace envd::bridge {

using Key = std::shared_ptr<EVP_PKEY>;
using Certificate = std::shared_ptr<X509>;
using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

// Returns the reason for the last failure on this thread, and clears OpenSSL's error queue.
std::string take_error();

// The BIO borrows `text`, which must outlive it.
Bio reader_of(std::string_view text);
// These return the first key or certificate in the PEM text, or null.
Key read_key(std::string_view pem);
Certificate read_certificate(std::string_view pem);

// OpenSSL would otherwise ask the terminal for the password of an encrypted key.
inline int no_password(char*, int, int, void*) { return 0; }

}  // namespace envd::bridge
