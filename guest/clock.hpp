// What a restored snapshot gets wrong until the host says otherwise: the time, and its random state.
#pragma once

#include <string_view>

#include "base/result.hpp"
#include "base/time.hpp"

namespace envd::guest {

// Over 50 ms behind or over 5 s ahead. The host's time is late by however long its request took, and a clock that steps
// back upsets more programs than one that steps forward.
bool clock_needs_setting(Timestamp guest, Timestamp host);
Result<> correct_clock(Timestamp host);

// Mixes the bytes into the kernel's pool. All that it gives out from then on depends on them.
Result<> reseed_kernel(std::string_view entropy);

}  // namespace envd::guest
