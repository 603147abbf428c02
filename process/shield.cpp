#include "process/shield.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <tuple>

#include "base/fd.hpp"

// From the linker.
extern "C" char __executable_start;
extern "C" char edata;

namespace envd::process {

void shield_agent() {
  std::ignore = write_control("/proc/self/oom_score_adj", "-1000");
  ::setpriority(PRIO_PROCESS, 0, -20);
  // Locks only the pages that get used, so this costs no memory that the agent would not hold anyway.
  ::mlock2(&__executable_start, &edata - &__executable_start, MLOCK_ONFAULT);
}

}  // namespace envd::process
