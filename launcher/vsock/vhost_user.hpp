// vhost-user is how QEMU hands a virtio device to another process. Over a Unix socket it sends requests, each a 12-byte
// header and a payload, some with descriptors attached: files that hold the guest's memory, and for each queue an
// eventfd that the guest kicks and one that calls (interrupts) it. The data itself never passes through QEMU.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

namespace envd::vsock::vhost_user {

// Those that QEMU sends to a device with our features.
enum class Request : std::uint32_t {
  none = 0,
  get_features = 1,
  set_features = 2,
  set_owner = 3,
  reset_owner = 4,
  set_mem_table = 5,
  set_vring_num = 8,
  set_vring_addr = 9,
  set_vring_base = 10,
  get_vring_base = 11,
  set_vring_kick = 12,
  set_vring_call = 13,
  set_vring_err = 14,
  get_protocol_features = 15,
  set_protocol_features = 16,
  set_vring_enable = 18,
  get_config = 24,
};

// This virtio feature bit says that vhost-user protocol features exist. We support the two below.
inline constexpr std::uint64_t has_protocol_features = 1ULL << 30;
inline constexpr std::uint64_t protocol_reply_ack = 1ULL << 3;
inline constexpr std::uint64_t protocol_config = 1ULL << 9;

// Payloads. Each that concerns a queue starts with its index.
struct VringState {
  std::uint32_t index;
  std::uint32_t value;
};
struct VringAddresses {
  std::uint32_t index;
  std::uint32_t flags;
  std::uint64_t descriptors;
  std::uint64_t used;
  std::uint64_t available;
};
struct MemoryTable {  // followed by the regions
  std::uint32_t count;
  std::uint32_t padding;
};
struct ConfigRange {  // followed by that many bytes
  std::uint32_t offset;
  std::uint32_t size;
  std::uint32_t flags;
};

struct Message {
  Request request = Request::none;
  bool wants_ack = false;
  std::string payload;
  std::vector<Fd> files;

  template <class T>
  Result<T> read(std::size_t offset = 0) const {
    if (payload.size() < offset + sizeof(T)) return fail(Code::invalid_argument, "the payload is too short");
    T value{};
    std::memcpy(&value, payload.data() + offset, sizeof value);
    return value;
  }
};

template <class T>
std::string to_payload(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The socket blocks: QEMU writes each message at once, and waits for its reply. Returns nullopt if QEMU has gone.
Result<std::optional<Message>> receive(int socket);
// A failure shows in the next receive.
void reply(int socket, Request request, std::string_view payload);

}  // namespace envd::vsock::vhost_user
