// Hashes, random values and the handling of tokens.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd {

// Digests are raw bytes.
std::string sha256(std::string_view data);
std::string sha512(std::string_view data);
std::string to_hex(std::string_view data);

// Calls getrandom each time: a userspace generator would repeat its output in every VM restored from one snapshot.
std::string random_bytes(std::size_t count);
// Lower-case letters and digits, five bits each.
std::string random_id(std::size_t length);

// Constant-time comparison.
bool secrets_equal(std::string_view a, std::string_view b);

// Drops a BOM and surrounding white space, and refuses what no HTTP header could carry. `origin` is for the error.
Result<std::string> clean_secret(std::string_view text, std::string_view origin);
Result<std::string> read_secret_file(const std::string& path);

}  // namespace envd
