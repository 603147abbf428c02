#include <cstdlib>

#include "agent/upgrade/state.hpp"
#include "base/runtime.hpp"
#include "cli/table.hpp"

// libstdc++'s demangler is 46 KiB, and is used only to name an uncaught exception. This stub leaves that name mangled.
extern "C" char* __wrap___cxa_demangle(const char*, char*, std::size_t*, int* status) {
  *status = -1;
  return nullptr;
}

int main(int count, char** words) {
#ifdef ENVD_BUILT_IN_PROFILE
  // A flag or an existing ENVD_PROFILE overrides the built-in profile. An upgrade keeps the old agent's profile.
  if (!std::getenv(envd::agent::handover_variable)) ::setenv("ENVD_PROFILE", ENVD_BUILT_IN_PROFILE, 0);
#endif
  envd::prepare_process();
  return envd::cli::run(std::vector<std::string>(words + (count > 0 ? 1 : 0), words + count));
}
