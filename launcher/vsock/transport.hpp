// Moves packets between the multiplexer and the guest's two queues, which are named from the guest's side: it offers
// empty buffers on rx, and its packets on tx. Each chain holds one packet.
#pragma once

#include <cstdint>

#include "base/result.hpp"
#include "launcher/vsock/multiplexer.hpp"
#include "launcher/vsock/virtqueue.hpp"

namespace envd::vsock {

// Moves a bounded number of packets each way, and returns whether more may be waiting. An error means that the driver
// has violated the protocol.
Result<bool> exchange_packets(Virtqueue& rx, Virtqueue& tx, Multiplexer& multiplexer, std::uint64_t guest_cid);

}  // namespace envd::vsock
