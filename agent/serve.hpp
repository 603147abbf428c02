#pragma once

#include "base/flags.hpp"

namespace envd::agent {

// `envd serve`: runs the agent until a signal stops it, and gives the exit code.
int serve(Arguments arguments);

}  // namespace envd::agent
