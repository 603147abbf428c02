#include "base/version.hpp"

namespace envd {

std::string_view product_version() { return ENVD_VERSION; }

}  // namespace envd
