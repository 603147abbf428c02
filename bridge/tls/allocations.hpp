// Counts OpenSSL's memory, since it has no call that says how much a connection holds.
#pragma once

#include <cstddef>

namespace envd::bridge {

// Call this before any other use of OpenSSL. Returns false if it is too late.
bool count_openssl_allocations();

// The bytes that OpenSSL has allocated on this thread, less those that it has freed on it.
std::ptrdiff_t openssl_balance();

}  // namespace envd::bridge
