#include "bridge/tls/allocations.hpp"

#include <malloc.h>

#include <cstdlib>

#include <openssl/crypto.h>

namespace envd::bridge {
namespace {

thread_local std::ptrdiff_t balance = 0;

// Includes malloc's one-word header, which adds up over a handshake's hundreds of small blocks.
std::ptrdiff_t cost_of(void* block) {
  return block ? static_cast<std::ptrdiff_t>(::malloc_usable_size(block) + sizeof(std::size_t)) : 0;
}

void* allocate(std::size_t size, const char*, int) {
  void* block = size == 0 ? nullptr : std::malloc(size);
  balance += cost_of(block);
  return block;
}

void release(void* block, const char*, int) {
  balance -= cost_of(block);
  std::free(block);
}

void* reallocate(void* block, std::size_t size, const char* file, int line) {
  if (size == 0) {
    release(block, file, line);
    return nullptr;
  }
  const std::ptrdiff_t before = cost_of(block);
  void* moved = std::realloc(block, size);
  if (moved) balance += cost_of(moved) - before;
  return moved;
}

}  // namespace

bool count_openssl_allocations() { return CRYPTO_set_mem_functions(allocate, reallocate, release) == 1; }

std::ptrdiff_t openssl_balance() { return balance; }

}  // namespace envd::bridge
