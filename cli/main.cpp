#include <cstdlib>

#include "agent/upgrade/state.hpp"
#include "base/runtime.hpp"
#include "cli/table.hpp"

// libstdc++'s demangler is 46 KiB, and only names an exception that nobody caught. That message gets the mangled name.
extern "C" char* __wrap___cxa_demangle(const char*, char*, std::size_t*, int* status) {
  *status = -1;
  return nullptr;
}

int main(int count, char** words) {
#ifdef ENVD_BUILT_IN_PROFILE
  // A flag, or the caller's own variable, still outranks it. So does whatever the agent that this takes over from had.
  if (!std::getenv(envd::agent::handover_variable)) ::setenv("ENVD_PROFILE", ENVD_BUILT_IN_PROFILE, 0);
#endif
  envd::prepare_process();
  return envd::cli::run(std::vector<std::string>(words + (count > 0 ? 1 : 0), words + count));
}
