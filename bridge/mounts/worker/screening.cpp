#include "bridge/mounts/worker/screening.hpp"

#include <linux/fuse.h>

#include <algorithm>
#include <array>

#include "rpc/mounts.hpp"

namespace envd::mounts {
namespace {

struct Shape {
  std::uint32_t opcode;
  std::size_t fixed_size;
  int strings;
};

// The supported opcodes. Others get ENOSYS, after which the kernel stops sending them. So open and close cost no
// request, and there are no extended attributes.
constexpr auto shapes = std::to_array<Shape>({
    {FUSE_LOOKUP, 0, 1},
    {FUSE_FORGET, sizeof(fuse_forget_in), 0},
    {FUSE_GETATTR, sizeof(fuse_getattr_in), 0},
    {FUSE_SETATTR, sizeof(fuse_setattr_in), 0},
    {FUSE_READLINK, 0, 0},
    {FUSE_SYMLINK, 0, 2},
    {FUSE_MKNOD, sizeof(fuse_mknod_in), 1},
    {FUSE_MKDIR, sizeof(fuse_mkdir_in), 1},
    {FUSE_UNLINK, 0, 1},
    {FUSE_RMDIR, 0, 1},
    {FUSE_RENAME, sizeof(fuse_rename_in), 2},
    {FUSE_RENAME2, sizeof(fuse_rename2_in), 2},
    {FUSE_LINK, sizeof(fuse_link_in), 1},
    {FUSE_READ, sizeof(fuse_read_in), 0},
    {FUSE_WRITE, sizeof(fuse_write_in), 0},
    {FUSE_STATFS, 0, 0},
    {FUSE_FSYNC, sizeof(fuse_fsync_in), 0},
    {FUSE_FSYNCDIR, sizeof(fuse_fsync_in), 0},
    {FUSE_CREATE, sizeof(fuse_create_in), 1},
    {FUSE_FALLOCATE, sizeof(fuse_fallocate_in), 0},
    {FUSE_READDIRPLUS, sizeof(fuse_read_in), 0},
});

}  // namespace

int screen_request(std::string_view request) {
  const auto* shape = std::ranges::find(shapes, struct_at<fuse_in_header>(request).opcode, &Shape::opcode);
  if (shape == shapes.end()) return ENOSYS;
  if (request.size() < sizeof(fuse_in_header) + shape->fixed_size) return EINVAL;
  const std::string_view rest = request.substr(sizeof(fuse_in_header) + shape->fixed_size);
  if (shape->opcode == FUSE_WRITE) {
    return struct_at<fuse_write_in>(request, sizeof(fuse_in_header)).size == rest.size() ? 0 : EINVAL;
  }
  return std::ranges::count(rest, '\0') >= shape->strings ? 0 : EINVAL;
}

}  // namespace envd::mounts
