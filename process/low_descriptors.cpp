#include "process/low_descriptors.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>

#include <mutex>

#include "base/fd.hpp"

namespace envd::process {
namespace {

struct Reserve {
  std::mutex mutex;
  int filler = -1;  // placeholder that is duplicated onto each unused number
  std::vector<int> free;
};

// Never destroyed: a pool thread may be starting a command while the program exits.
Reserve& the_reserve() {
  static auto* const instance = new Reserve;
  return *instance;
}

}  // namespace

void LowDescriptors::reserve() {
  constexpr rlim_t min_descriptor_limit = 512;
  Reserve& reserve = the_reserve();
  rlimit allowed{};
  ::getrlimit(RLIMIT_NOFILE, &allowed);
  if (reserve.filler >= 0 || allowed.rlim_cur < min_descriptor_limit) return;
  if (::syscall(SYS_close_range, ~0U, ~0U, 0) < 0) return;  // before Linux 5.9

  reserve.filler = ::open("/", O_PATH | O_CLOEXEC);
  while (true) {
    Fd next(::fcntl(reserve.filler, F_DUPFD_CLOEXEC, 0));
    if (!next || next.get() >= limit) break;
    reserve.free.push_back(next.release());
  }
}

LowDescriptors::LowDescriptors(std::span<const int> sources) {
  Reserve& reserve = the_reserve();
  {
    const std::lock_guard lock(reserve.mutex);
    if (reserve.free.size() < sources.size()) return;
    numbers_.assign(reserve.free.end() - std::ssize(sources), reserve.free.end());
    reserve.free.resize(reserve.free.size() - sources.size());
  }
  for (std::size_t i = 0; i < numbers_.size(); ++i) {
    if (::dup3(sources[i], numbers_[i], O_CLOEXEC) < 0) give_back();
  }
}

void LowDescriptors::give_back() {
  Reserve& reserve = the_reserve();
  for (const int number : numbers_) ::dup3(reserve.filler, number, O_CLOEXEC);
  const std::lock_guard lock(reserve.mutex);
  reserve.free.insert(reserve.free.end(), numbers_.begin(), numbers_.end());
  numbers_.clear();
}

}  // namespace envd::process
