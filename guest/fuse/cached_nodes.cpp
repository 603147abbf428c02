#include "guest/fuse/cached_nodes.hpp"

#include <linux/fuse.h>

#include <cstdio>

#include "base/text.hpp"
#include "rpc/mounts.hpp"

namespace envd::guest {

void CachedNodes::note_answer(std::string_view request, std::string_view answer) {
  const auto header = struct_at<fuse_in_header>(request);
  request.remove_prefix(sizeof header);
  answer.remove_prefix(sizeof(fuse_out_header));
  const auto name_after = [&](std::size_t size) { return Name(header.nodeid, cut(request.substr(size), '\0').first); };
  const auto note_made = [&](std::size_t size) { note_entry(struct_at<std::uint64_t>(answer), name_after(size)); };
  const auto note_renamed = [&](std::size_t size, bool exchanges) {
    const Name from = name_after(size);
    const Name to(struct_at<std::uint64_t>(request), name_after(size + from.second.size() + 1).second);
    const std::uint64_t replaced = take_name(to);
    give_name(take_name(from), to);
    if (exchanges) give_name(replaced, from);
  };
  switch (header.opcode) {
    case FUSE_LOOKUP:
    case FUSE_SYMLINK: note_made(0); return;
    case FUSE_CREATE: note_made(sizeof(fuse_create_in)); return;
    case FUSE_MKNOD: note_made(sizeof(fuse_mknod_in)); return;
    case FUSE_MKDIR: note_made(sizeof(fuse_mkdir_in)); return;
    case FUSE_LINK: note_made(sizeof(fuse_link_in)); return;
    case FUSE_RENAME: note_renamed(sizeof(fuse_rename_in), false); return;
    case FUSE_RENAME2:
      note_renamed(sizeof(fuse_rename2_in), (struct_at<fuse_rename2_in>(request).flags & RENAME_EXCHANGE) != 0);
      return;
    case FUSE_UNLINK:
    case FUSE_RMDIR: take_name(name_after(0)); return;
    case FUSE_READDIRPLUS:
      for (std::size_t offset = 0; offset < answer.size();) {
        const auto length = struct_at<std::uint32_t>(answer, offset + offsetof(fuse_direntplus, dirent.namelen));
        const Name name(header.nodeid, answer.substr(offset + FUSE_NAME_OFFSET_DIRENTPLUS, length));
        note_entry(struct_at<std::uint64_t>(answer, offset), name);
        offset += FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET_DIRENTPLUS + length);
      }
      return;
    default: return;
  }
}

void CachedNodes::note_entry(std::uint64_t id, const Name& name) {
  take_name(name);
  if (id == 0) return;
  ++nodes_[id].lookups;
  give_name(id, name);
}

std::uint64_t CachedNodes::take_name(const Name& name) {
  const auto found = names_.extract(name);
  if (!found) return 0;
  nodes_[found.mapped()].name = {};
  return found.mapped();
}

void CachedNodes::give_name(std::uint64_t id, const Name& name) {
  if (id == 0) return;
  Node& node = nodes_[id];
  names_.erase(std::exchange(node.name, name));
  names_[name] = id;
  node.epoch = epoch_;
}

bool CachedNodes::forget(std::uint64_t id, std::uint64_t lookups) {
  Node& node = nodes_[id];
  node.lookups -= std::min(node.lookups, lookups);
  if (node.lookups > 0) return false;
  names_.erase(node.name);
  nodes_.erase(id);
  return true;
}

std::vector<std::uint64_t> CachedNodes::ids() const {
  std::vector<std::uint64_t> ids;
  ids.reserve(nodes_.size());
  for (const auto& [id, node] : nodes_) ids.push_back(id);
  return ids;
}

std::vector<std::string> CachedNodes::confirm(std::uint64_t id) {
  std::vector<std::string> requests;
  for (auto found = nodes_.find(id); found != nodes_.end(); found = nodes_.find(found->second.name.first)) {
    const auto& [directory, name] = found->second.name;
    if (std::exchange(found->second.epoch, epoch_) == epoch_ || directory == 0) break;
    requests.push_back(own_request(mount_confirm, directory, std::string(bytes_of(found->first)) + name));
  }
  return requests;
}

}  // namespace envd::guest
