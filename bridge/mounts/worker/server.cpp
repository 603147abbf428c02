#include "bridge/mounts/worker/server.hpp"

#include <linux/fuse.h>

#include <array>

#include "base/memory_file.hpp"
#include "bridge/mounts/worker/operations.hpp"
#include "bridge/mounts/worker/screening.hpp"

namespace envd::mounts {
namespace {

iovec piece_of(std::string_view bytes) { return {const_cast<char*>(bytes.data()), bytes.size()}; }

}  // namespace

Result<std::unique_ptr<Server>> Server::start(std::optional<Folder> folder, Output output) {
  auto server = std::make_unique<Server>();
  std::string name = "envd";
  std::array<char*, 2> words{name.data()};
  fuse_args arguments{1, words.data(), 0};
  const fuse_lowlevel_ops operations = tree_operations();
  server->session_.reset(::fuse_session_new(&arguments, &operations, sizeof operations, &server->served_));
  ::fuse_opt_free_args(&arguments);

  const auto write = [](int, iovec* pieces, int count, void* served) -> ssize_t {
    static_cast<Served*>(served)->output({pieces, static_cast<std::size_t>(count)});
    return 0;
  };
  const fuse_custom_io io{.writev = write, .read = [](int, void*, std::size_t, void*) -> ssize_t { return 0; }};
  // libfuse wants a descriptor to own, and never uses it.
  TRY_LET(unused, memory_file(""));
  if (!server->session_ || ::fuse_session_custom_io(server->session_.get(), &io, unused.release()) != 0) {
    return fail(Code::internal, "libfuse would not start a session");
  }

  // The agent has already replied to the kernel's INIT. Feed libfuse an equivalent one, and discard its reply.
  const struct {
    fuse_in_header header{sizeof(fuse_in_header) + sizeof(fuse_init_in), FUSE_INIT};
    fuse_init_in body{FUSE_KERNEL_VERSION, fuse_minor_version};
  } init;
  server->served_.output = [](std::span<iovec>) {};
  server->process(bytes_of(init));
  server->served_.output = std::move(output);

  const auto refresh = [self = server.get()] { self->notify(MountNotice::refresh); };
  if (folder) server->served_.tree.emplace(std::move(*folder), server->session_.get(), refresh);
  refresh();
  return server;
}

void Server::send(std::uint64_t unique, int code, std::string_view body) const {
  const fuse_out_header header{static_cast<std::uint32_t>(sizeof header + body.size()), code, unique};
  std::array pieces{piece_of(bytes_of(header)), piece_of(body)};
  served_.output(pieces);
}

void Server::process(std::string_view request) {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): no flag means plain memory
  const fuse_buf buffer{.size = request.size(), .mem = piece_of(request).iov_base};
  ::fuse_session_process_buf(session_.get(), &buffer);
}

void Server::handle(std::string_view request) {
  const auto header = struct_at<fuse_in_header>(request);
  if (header.opcode == mount_hello) {
    if (tree()) tree()->folder.default_owner = {header.uid, header.gid};
    send(header.unique, 0);
  } else if (header.opcode == mount_restore) {
    send(header.unique, tree() && restore(header.nodeid, request.substr(sizeof header)) ? 0 : -EIO);
  } else if (header.opcode == mount_confirm) {
    const std::string_view name = request.substr(std::min(request.size(), sizeof header + sizeof(NodeId)));
    if (tree()) tree()->confirm({header.nodeid, std::string(name)}, struct_at<NodeId>(request, sizeof header));
    send(header.unique, 0);
  } else if (const int error = screen_request(request); error != 0) {
    send(header.unique, -error);
  } else {
    process(request);
  }
  if (tree()) tree()->start_over_if_full();
}

void Server::hand_over() {
  if (!tree()) return;
  std::size_t room = max_kept_bytes;
  for (const auto& [id, entry] : tree()->held.deleted()) {
    const auto size = static_cast<std::size_t>(entry->status.st_size);
    const Result<Entry> file = tree()->folder.open(*entry, O_RDONLY);
    if (!file || quota_cost(size) > room) continue;
    room -= quota_cost(size);
    Buffer buffer(largest_mount_transfer);
    for (std::size_t offset = 0; offset == 0 || offset < size; offset += buffer.size()) {
      const ssize_t count = ::pread(file->fd.get(), buffer.space().data(), buffer.size(), static_cast<off_t>(offset));
      if (count < 0) break;
      const RestoredPiece piece{offset, tree()->folder.shown(*entry).st_mode};
      notify(MountNotice::keep,
             own_request(mount_restore, id, std::string(bytes_of(piece)).append(buffer.first(count))));
    }
  }
}

// Recreates a deleted file that an earlier worker handed over, with no name. For a read-only folder it is a memfd,
// which the guest cannot write to.
Result<> Server::restore(NodeId id, std::string_view body) {
  Folder& folder = tree()->folder;
  const auto piece = struct_at<RestoredPiece>(body);
  const std::string_view data = body.substr(std::min(body.size(), sizeof piece));
  // Count whole pages, or single bytes at scattered offsets would use thousands of times the memory counted.
  restored_bytes_ += quota_cost(data.size());
  if (piece.offset % quota_unit != 0 || piece.offset > max_kept_bytes || restored_bytes_ > max_kept_bytes)
    return os_error(EFBIG, "restore");
  HeldFiles::Held* file = tree()->held.find(id);
  if (!file) {
    Result<Entry> made = folder.make_unnamed(folder.root());
    if (folder.is_read_only()) {
      TRY_LET(memory, memory_file(""));
      made = Entry::of(std::move(memory));
    }
    TRY(made);
    file = &tree()->held.hold(id, std::move(*made), folder.is_read_only() ? O_RDONLY : O_RDWR);
    file->is_restored = true;
  }
  if (!file->is_restored) return os_error(EEXIST, "restore");
  if (folder.is_read_only()) {
    if (::pwrite(file->entry.fd.get(), data.data(), data.size(), static_cast<off_t>(piece.offset)) < 0) {
      return os_error(errno, "restore");
    }
    return {};
  }
  TRY(folder.write(file->entry, data, static_cast<off_t>(piece.offset)));
  return folder.set_mode(file->entry, piece.mode);
}

}  // namespace envd::mounts
