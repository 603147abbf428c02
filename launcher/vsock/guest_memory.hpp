// The guest's RAM, which QEMU shares as a few regions of files. Descriptors name it by the guest's physical addresses,
// but QEMU names the rings by addresses in its own process.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/result.hpp"

namespace envd::vsock {

// As in vhost-user's memory table.
struct Region {
  std::uint64_t guest_address = 0;
  std::uint64_t size = 0;
  std::uint64_t qemu_address = 0;
  std::uint64_t file_offset = 0;
};

class GuestMemory {
 public:
  Result<> map(const Region& region, int file);

  // From an address to the end of its region; empty if no region holds it.
  std::span<char> from_guest_address(std::uint64_t address) const { return find(&Region::guest_address, address); }
  std::span<char> from_qemu_address(std::uint64_t address) const { return find(&Region::qemu_address, address); }

 private:
  struct Unmap {
    std::size_t length;
    void operator()(char* start) const;
  };
  struct Mapping {
    Region region;
    std::unique_ptr<char, Unmap> file;
  };

  std::span<char> find(std::uint64_t Region::* start, std::uint64_t address) const;

  std::vector<Mapping> mappings_;
};

}  // namespace envd::vsock
