#pragma once

namespace envd::process {

// Keeps the agent responsive when the workload takes all the memory and CPU: it is exempt from the OOM killer, runs at
// nice -20, and has its code locked in memory. Call it before any thread starts. Commands inherit none of this.
void shield_agent();

}  // namespace envd::process
