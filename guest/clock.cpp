#include "guest/clock.hpp"

#include <linux/random.h>
#include <sys/ioctl.h>

#include <cstring>
#include <ctime>
#include <vector>

#include "base/fd.hpp"

namespace envd::guest {

bool clock_needs_setting(Timestamp guest, Timestamp host) {
  const double ahead = static_cast<double>(guest.seconds - host.seconds) + (guest.nanos - host.nanos) / 1e9;
  return ahead < -0.05 || ahead > 5;
}

Result<> correct_clock(Timestamp host) {
  if (!clock_needs_setting(Timestamp::now(), host)) return {};
  const timespec time{host.seconds, host.nanos};
  if (::clock_settime(CLOCK_REALTIME, &time) < 0) return os_error(errno, "set the clock to {}", to_rfc3339(host));
  return {};
}

Result<> reseed_kernel(std::string_view entropy) {
  TRY_LET(device, open_at(AT_FDCWD, "/dev/urandom", O_WRONLY));
  // A rand_pool_info: the bits to credit, the size, then the bytes.
  std::vector<int> pool(3 + entropy.size() / sizeof(int));
  pool[0] = static_cast<int>(entropy.size() * 8);
  pool[1] = static_cast<int>(entropy.size());
  std::memcpy(&pool[2], entropy.data(), entropy.size());
  if (::ioctl(device.get(), RNDADDENTROPY, pool.data()) < 0) return os_error(errno, "add entropy");
  // Force a reseed, or the generator would ignore the pool for a minute. Linux before 4.17 lacks this ioctl (EINVAL),
  // and a generator that is not yet seeded has nothing to replace (ENODATA).
  if (::ioctl(device.get(), RNDRESEEDCRNG) < 0 && errno != EINVAL && errno != ENODATA) {
    return os_error(errno, "reseed the kernel");
  }
  return {};
}

}  // namespace envd::guest
