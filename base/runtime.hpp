// Settings of the process as a whole.
#pragma once

#include <sys/resource.h>

namespace envd {

// First thing in main: fills any of descriptors 0 to 2 that is closed, ignores SIGPIPE and tunes the allocator.
void prepare_process();

// Raises RLIMIT_NOFILE as far as allowed on the first call. Returns the original limit, which children get.
rlimit raise_descriptor_limit();

// Returns freed memory to the system after one second. Cheap to call often; the timer does not repeat.
void release_memory_soon();
// Returns freed memory to the system now, which may take milliseconds.
void release_memory();

}  // namespace envd
