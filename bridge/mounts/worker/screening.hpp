// Validates a guest's requests before libfuse sees them, since libfuse trusts the kernel and checks no lengths.
#pragma once

#include <string_view>

namespace envd::mounts {

// Gives 0 if libfuse may read this whole frame, and otherwise the errno to answer with.
int screen_request(std::string_view request);

}  // namespace envd::mounts
