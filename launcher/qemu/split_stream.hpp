// Takes the guest's main memory out of QEMU's migration stream, so that restored guests can map it and need not read
// it.
//
// QEMU can leave memory out by itself only if that is a shared file. A restored guest's is a private mapping, and it
// must be saved too. The format is in QEMU's docs/devel/migration and migration/ram.c.
#pragma once

#include <cstdint>

#include "base/result.hpp"

namespace envd::launcher::qemu {

// Reads `source` to its end. `ram` must be all holes; pages of zeros stay holes. `rest` is a stream that QEMU loads
// over that memory. From the first unknown record on, everything goes to `rest`, which loads more slowly but correctly.
Result<> split_stream(int source, int rest, int ram, std::uint64_t ram_size);

}  // namespace envd::launcher::qemu
