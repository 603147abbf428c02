// Corrects what is stale in a restored snapshot, with data from the host: the time, and the random state.
#pragma once

#include <string_view>

#include "base/result.hpp"
#include "base/time.hpp"

namespace envd::guest {

// Over 50 ms behind or over 5 s ahead. The host's time is late by however long its request took, and a clock that steps
// back upsets more programs than one that steps forward.
bool clock_needs_setting(Timestamp guest, Timestamp host);
Result<> correct_clock(Timestamp host);

// Mixes the bytes into the kernel's entropy pool and reseeds, so that all later random output depends on them.
Result<> reseed_kernel(std::string_view entropy);

}  // namespace envd::guest
