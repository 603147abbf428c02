#pragma once

namespace envd::process {

// Keeps the agent answering when its workload takes all the memory and CPU: the OOM killer passes it over, it runs
// ahead of others, and its code is not paged out. Call it before any thread starts. Commands get none of this.
void shield_agent();

}  // namespace envd::process
