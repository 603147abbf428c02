// The certificate authority that the host has the guest trust, usually that of an egress proxy.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::guest {

// With plain line ends, a final one included. Fails unless the text holds a certificate.
Result<std::string> clean_pem(std::string_view text);
// The bundle with `added` in it once, and without `previous`. Both are clean.
std::string with_certificates(std::string bundle, std::string_view previous, std::string_view added);

// Puts it in the system's bundle in place of the one from before, and where update-ca-certificates finds it. Blocks.
Result<> install_certificates(const std::string& pem);

}  // namespace envd::guest
