// The event loop: one thread, which sleeps until QEMU, the guest or a client has something for it.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.hpp"

namespace envd::vsock {

struct Options {
  std::uint64_t guest_cid = 3;
  std::string qemu_socket;
  std::string client_socket;
};

// Listens, confines the process, and serves the first QEMU that connects until it goes away.
Result<> serve(const Options& options);

}  // namespace envd::vsock
