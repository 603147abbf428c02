#include "launcher/vsock/guest_memory.hpp"

#include <sys/mman.h>

namespace envd::vsock {

Result<> GuestMemory::map(const Region& region, int file) {
  // From the start of the file, because the offset need not be a multiple of its page size.
  const std::size_t length = region.file_offset + region.size;
  if (length < region.size) return os_error(EOVERFLOW, "map the guest's memory");
  void* const start = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
  if (start == MAP_FAILED) return os_error(errno, "map the guest's memory");
  ::madvise(start, length, MADV_DONTDUMP);  // it holds the guest's secrets
  mappings_.push_back({region, {static_cast<char*>(start), Unmap{length}}});
  return {};
}

std::span<char> GuestMemory::find(std::uint64_t Region::* start, std::uint64_t address) const {
  for (const auto& [region, file] : mappings_) {
    const std::uint64_t offset = address - region.*start;
    if (address >= region.*start && offset < region.size) {
      return {file.get() + region.file_offset + offset, region.size - offset};
    }
  }
  return {};
}

void GuestMemory::Unmap::operator()(char* start) const { ::munmap(start, length); }

}  // namespace envd::vsock
