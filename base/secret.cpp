#include "base/secret.hpp"

#include <sha2.h>
#include <sys/random.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd {
namespace {

template <std::size_t size, auto init, auto update, auto finish>
std::string digest(std::string_view data) {
  std::string out(size, '\0');
  SHA2_CTX context;
  init(&context);
  update(&context, reinterpret_cast<const std::uint8_t*>(data.data()), data.size());
  finish(reinterpret_cast<std::uint8_t*>(out.data()), &context);
  return out;
}

}  // namespace

std::string sha256(std::string_view data) {
  return digest<SHA256_DIGEST_LENGTH, SHA256Init, SHA256Update, SHA256Final>(data);
}

std::string sha512(std::string_view data) {
  return digest<SHA512_DIGEST_LENGTH, SHA512Init, SHA512Update, SHA512Final>(data);
}

std::string to_hex(std::string_view data) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : data) {
    hex += digits[byte >> 4];
    hex += digits[byte & 15];
  }
  return hex;
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  for (std::size_t filled = 0; filled < count;) {
    const ssize_t got = ::getrandom(bytes.data() + filled, count - filled, 0);
    if (got < 0 && errno != EINTR) throw std::runtime_error(os_error(errno, "getrandom").message);
    if (got > 0) filled += got;
  }
  return bytes;
}

std::string random_id(std::size_t length) {
  constexpr std::string_view symbols = "abcdefghijkmnpqrstuvwxyz23456789";
  std::string id = random_bytes(length);
  for (char& c : id) c = symbols[c & 31];
  return id;
}

bool secrets_equal(std::string_view a, std::string_view b) {
  // Comparing digests hides the length too.
  const std::string left = sha256(a);
  const std::string right = sha256(b);
  int difference = 0;
  for (std::size_t i = 0; i < left.size(); ++i) difference |= left[i] ^ right[i];
  return difference == 0;
}

Result<std::string> clean_secret(std::string_view text, std::string_view origin) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return fail(Code::invalid_argument, "{} is UTF-16; save it as UTF-8", origin);
  }
  const std::string_view secret = trim(strip_bom(text));
  if (secret.empty()) return fail(Code::invalid_argument, "{} is empty", origin);
  if (std::any_of(secret.begin(), secret.end(), [](unsigned char c) { return c < 0x20 || c > 0x7E; })) {
    return fail(Code::invalid_argument, "{} must be one line of printable ASCII", origin);
  }
  return std::string(secret);
}

Result<std::string> read_secret_file(const std::string& path) {
  TRY_LET(content, read_file(path));
  return clean_secret(content, fmt::format("the secret in '{}'", path));
}

}  // namespace envd
