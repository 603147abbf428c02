// Settings of the process as a whole.
#pragma once

#include <sys/resource.h>

namespace envd {

// First thing in main: fills any of descriptors 0 to 2 that is closed, ignores SIGPIPE and tunes the allocator.
void prepare_process();

// Raises the descriptor limit as far as allowed, the first time, and gives the one from before: children get that.
rlimit raise_descriptor_limit();

// Gives freed memory back to the system in a second. Cheap to call often; sets no timer after that.
void release_memory_soon();
// The same at once, which may take milliseconds.
void release_memory();

}  // namespace envd
