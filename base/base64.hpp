#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace envd {

// The standard alphabet, with padding.
void append_base64(std::string& out, std::string_view data);
std::string to_base64(std::string_view data);
// Takes the standard and URL-safe alphabets, with or without padding and line breaks.
std::optional<std::string> from_base64(std::string_view text);

namespace detail {
// Encodes all of `data` into `out`, which has room for it.
void encode_base64_plain(std::string_view data, char* out);
// Encodes as long a prefix of `data` as the CPU's vector unit can, and returns its length, a multiple of 3.
std::size_t encode_base64_vector(std::string_view data, char* out);
}  // namespace detail

}  // namespace envd
