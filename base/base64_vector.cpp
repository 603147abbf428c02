// The fast path of base64, which carries all command output to JSON clients. Tested against encode_base64_plain.
#include "base/base64.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace envd::detail {

#if defined(__x86_64__)

namespace {

// The method is Muła and Lemire's: "Faster Base64 Encoding and Decoding Using AVX2 Instructions" (2018).
[[gnu::target("avx2")]] std::size_t encode_avx2(std::string_view data, char* out) {
  const __m256i spread = _mm256_broadcastsi128_si256(_mm_setr_epi8(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10));
  // What to add to a digit to get its character, by range: A-Z, a-z, each of 0-9, +, /.
  const __m256i shifts =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(65, 71, -4, -4, -4, -4, -4, -4, -4, -4, -4, -4, -19, -16, 0, 0));
  std::size_t at = 0;
  // Each half takes 12 bytes but loads 16.
  for (; at + 28 <= data.size(); at += 24, out += 32) {
    const __m256i loaded = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(data.data() + at + 12),
                                               reinterpret_cast<const __m128i*>(data.data() + at));
    const __m256i groups = _mm256_shuffle_epi8(loaded, spread);
    // Multiplying is the only way to shift 16-bit lanes by different amounts.
    const __m256i even =
        _mm256_mulhi_epu16(_mm256_and_si256(groups, _mm256_set1_epi32(0x0FC0FC00)), _mm256_set1_epi32(0x04000040));
    const __m256i odd =
        _mm256_mullo_epi16(_mm256_and_si256(groups, _mm256_set1_epi32(0x003F03F0)), _mm256_set1_epi32(0x01000010));
    const __m256i digits = _mm256_or_si256(even, odd);
    const __m256i range = _mm256_sub_epi8(_mm256_subs_epu8(digits, _mm256_set1_epi8(51)),
                                          _mm256_cmpgt_epi8(digits, _mm256_set1_epi8(25)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_add_epi8(digits, _mm256_shuffle_epi8(shifts, range)));
  }
  return at;
}

}  // namespace

std::size_t encode_base64_vector(std::string_view data, char* out) {
  return __builtin_cpu_supports("avx2") ? encode_avx2(data, out) : 0;
}

#elif defined(__aarch64__)

std::size_t encode_base64_vector(std::string_view data, char* out) {
  const uint8x16x4_t alphabet =
      vld1q_u8_x4(reinterpret_cast<const uint8_t*>("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"));
  const auto character = [&](uint8x16_t digits) { return vqtbl4q_u8(alphabet, vandq_u8(digits, vdupq_n_u8(63))); };
  std::size_t at = 0;
  for (; at + 48 <= data.size(); at += 48, out += 64) {
    const uint8x16x3_t in = vld3q_u8(reinterpret_cast<const uint8_t*>(data.data() + at));
    const uint8x16x4_t text{{
        character(vshrq_n_u8(in.val[0], 2)),
        character(vorrq_u8(vshlq_n_u8(in.val[0], 4), vshrq_n_u8(in.val[1], 4))),
        character(vorrq_u8(vshlq_n_u8(in.val[1], 2), vshrq_n_u8(in.val[2], 6))),
        character(in.val[2]),
    }};
    vst4q_u8(reinterpret_cast<uint8_t*>(out), text);
  }
  return at;
}

#else

std::size_t encode_base64_vector(std::string_view, char*) { return 0; }

#endif

}  // namespace envd::detail
