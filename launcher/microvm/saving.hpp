// Pausing a guest to disk, resuming it, and taking its snapshot. The caller holds the sandbox's lock.
//
// A save is staged in `saving/`, inside the sandbox, and is committed by renaming that. While `paused/` exists the
// sandbox is paused, and any VMM that it has is left over from a launcher that died.
#pragma once

#include <string>

#include "launcher/microvm/vmm.hpp"

namespace envd::launcher {

bool is_paused_to_disk(const std::string& directory);

// Whether the disk has room for the guest's memory.
Result<> check_room(const Template& description);
// Whether the guest can be fully restored after its VMM has saved it and exited.
Result<> check_outlives_vmm(const Vmm& vmm, const Template& description);

// Stops the guest, and returns the staging directory, which holds its memory if `keep_memory` is set.
Result<std::string> stage_save(Vmm& vmm, const Template& description, bool keep_memory);

// A failure of these two leaves the guest running.
Result<> pause_guest(Vmm& vmm, bool keep_memory);
Result<> snapshot_guest(Vmm& vmm, const std::string& snapshot_id, bool keep_memory);
// Gives the agent's address. A guest that boots anew is given `token_hash`.
Result<std::string> resume_guest(Vmm& vmm, bool keep_memory, std::string_view token_hash);

}  // namespace envd::launcher
