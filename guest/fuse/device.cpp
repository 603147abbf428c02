#include "guest/fuse/device.hpp"

#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>

namespace envd::guest {
namespace {

constexpr std::size_t page_size = 4096;

// The kernel refuses a reply that comes too late, which is harmless.
void send(int device, std::uint64_t unique, std::int32_t code, std::string_view body) {
  const fuse_out_header header{static_cast<std::uint32_t>(sizeof header + body.size()), code, unique};
  (void)write_all(device, std::string(bytes_of(header)).append(body));
}

// No write-back cache, so a write has reached the host when it returns. File locks stay local to this kernel.
Result<> answer_init(int device) {
  Buffer request(FUSE_MIN_READ_BUFFER);
  const ssize_t size = ::read(device, request.space().data(), request.size());
  if (size < 0) return os_error(errno, "read FUSE's INIT");
  const auto offered = struct_at<fuse_init_in>(request.first(size), sizeof(fuse_in_header));
  constexpr std::uint32_t wanted = FUSE_ASYNC_READ | FUSE_BIG_WRITES | FUSE_AUTO_INVAL_DATA | FUSE_DO_READDIRPLUS |
                                   FUSE_ASYNC_DIO | FUSE_PARALLEL_DIROPS | FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS;
  const fuse_init_out answer{.major = FUSE_KERNEL_VERSION,
                             .minor = fuse_minor_version,
                             .max_readahead = offered.max_readahead,
                             .flags = offered.flags & wanted,
                             .max_write = largest_mount_transfer,
                             .max_pages = largest_mount_transfer / page_size};
  send(device, struct_at<fuse_in_header>(request.first(size)).unique, 0, bytes_of(answer));
  return {};
}

// INIT can only lower the read-ahead, and the default of 128 KiB leaves the stream idle between reads.
void raise_read_ahead(const std::string& path) {
  struct statx status{};
  if (::statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, 0, &status) < 0) return;
  (void)write_control(fmt::format("/sys/class/bdi/{}:{}/read_ahead_kb", status.stx_dev_major, status.stx_dev_minor),
                      std::to_string(2 * largest_mount_transfer >> 10));
}

}  // namespace

Result<Fd> mount_fuse(const std::string& path, bool read_only) {
  Result<Fd> device = open_at(AT_FDCWD, "/dev/fuse", O_RDWR | O_NONBLOCK);
  if (!device) return device.error().with_context("the guest's kernel has no FUSE").with_code(Code::unimplemented);
  const std::string options =
      fmt::format("fd={},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions,max_read={}",
                  device->get(), largest_mount_transfer);
  const unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOATIME | (read_only ? MS_RDONLY : 0);
  if (::mount("host", path.c_str(), std::string(host_mount_type).c_str(), flags, options.c_str()) < 0) {
    return os_error(errno, "mount '{}'", path).with_code(Code::invalid_argument);
  }
  TRY(answer_init(device->get()));
  raise_read_ahead(path);
  return device;
}

void unmount_fuse(const std::string& path) { ::umount2(path.c_str(), MNT_FORCE | MNT_DETACH); }

// A remount drops unused dentries, even if it changes no option.
void drop_cached_names(const std::string& path) {
  const Fd context(::fspick(AT_FDCWD, path.c_str(), FSPICK_CLOEXEC));
  if (context) ::fsconfig(context.get(), FSCONFIG_CMD_RECONFIGURE, nullptr, nullptr, 0);
}

void drop_cached_node(int device, std::uint64_t node) {
  send(device, 0, FUSE_NOTIFY_INVAL_INODE, bytes_of(fuse_notify_inval_inode_out{.ino = node}));
}

void drop_cached_attributes(int device, std::uint64_t node) {
  send(device, 0, FUSE_NOTIFY_INVAL_INODE, bytes_of(fuse_notify_inval_inode_out{.ino = node, .off = -1}));
}

void fail_request(int device, std::uint64_t unique, int error) { send(device, unique, -error, {}); }

}  // namespace envd::guest
