// Stands alone, so that tests/package can also build it for arm64.
#include "base/base64.hpp"

#include <random>

#include <catch2/catch.hpp>

using namespace envd;

TEST_CASE("vector base64 equals the plain one at every length and alignment", "[base64]") {
  std::mt19937 random(1);
  std::string bytes(400, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (std::size_t start = 0; start < 64; ++start) {
    for (std::size_t length = 0; length <= 300; ++length) {
      const std::string_view data = std::string_view(bytes).substr(start, length);
      std::string plain(start + (length + 2) / 3 * 4, '.');
      detail::encode_base64_plain(data, plain.data() + start);
      std::string fast(start, '.');
      append_base64(fast, data);
      if (fast != plain || from_base64(plain.substr(start)) != data) FAIL("start " << start << ", length " << length);
    }
  }
  std::string out(64, '\0');
  const std::size_t done = detail::encode_base64_vector(std::string_view(bytes).substr(0, 48), out.data());
  CHECK(done % 3 == 0);
#ifdef __aarch64__
  CHECK(done == 48);  // every arm64 has the vector unit
#endif
}

TEST_CASE("base64 reads both alphabets, padded or not", "[base64]") {
  CHECK(to_base64("foobar!") == "Zm9vYmFyIQ==");
  CHECK(from_base64("+/8=") == "\xFB\xFF");
  CHECK(from_base64("-_8") == "\xFB\xFF");
  CHECK(from_base64("Zm9v\r\nYmFy\n") == "foobar");
  for (const char* bad : {"A", "Zm9 v", "Zg==Zg==", "*"}) CHECK_FALSE(from_base64(bad));
}
