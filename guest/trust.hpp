// The certificate authority that the host has the guest trust, usually that of an egress proxy.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::guest {

// Returns the text with LF line ends, a final one included. Fails unless it holds a certificate.
Result<std::string> clean_pem(std::string_view text);
// The bundle with `added` in it once, and without `previous`. Both must come from `clean_pem`.
std::string with_certificates(std::string bundle, std::string_view previous, std::string_view added);

// Whether the system's bundle has anything in it. Blocks.
bool has_roots();
// Puts `pem` in that bundle in place of the one that had this name, and where update-ca-certificates finds it. An empty
// bundle starts from `roots`. Blocks.
Result<> install_certificates(const std::string& pem, std::string_view name, std::string_view roots = {});
// Environment variables that point programs with their own root certificates at the system's bundle.
std::map<std::string, std::string> trust_variables();

}  // namespace envd::guest
