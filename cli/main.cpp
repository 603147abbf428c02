#include <cstdlib>

#include "base/runtime.hpp"
#include "cli/table.hpp"

int main(int count, char** words) {
#ifdef ENVD_BUILT_IN_PROFILE
  ::setenv("ENVD_PROFILE", ENVD_BUILT_IN_PROFILE, 0);  // A flag, or the caller's own variable, still outranks it.
#endif
  envd::prepare_process();
  return envd::cli::run(std::vector<std::string>(words + (count > 0 ? 1 : 0), words + count));
}
