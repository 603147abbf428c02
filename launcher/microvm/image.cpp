#include "launcher/microvm/image.hpp"

#include "launcher/files.hpp"

namespace envd::launcher {
namespace {

// An empty qcow2 image of version 2 over the raw file "disk", as QEMU's docs/interop/qcow2 lays it out. Its clusters
// are the header, the refcount table, one refcount block and then the L1 table.
Result<> create_overlay(const std::string& path, std::uint64_t disk_size) {
  constexpr int cluster_bits = 16;
  constexpr std::uint64_t cluster = 1 << cluster_bits;
  constexpr std::uint64_t mapped_by_l1_entry = cluster / 8 * cluster;
  constexpr std::string_view backing_name = "disk";
  constexpr std::size_t backing_name_offset = 96;
  const std::uint64_t l1_entries = disk_size / mapped_by_l1_entry + 1;
  const std::uint64_t clusters = 3 + (l1_entries * 8 + cluster - 1) / cluster;

  std::string bytes;
  const auto add = [&](int width, std::uint64_t value) {
    while (width-- > 0) bytes += static_cast<char>(value >> (8 * width));
  };
  bytes += "QFI\xfb";
  add(4, 2);  // version
  add(8, backing_name_offset);
  add(4, backing_name.size());
  add(4, cluster_bits);
  add(8, (disk_size + 511) / 512 * 512);
  add(4, 0);  // no encryption
  add(4, l1_entries);
  add(8, 3 * cluster);  // the L1 table
  add(8, cluster);      // the refcount table
  add(4, 1);            // and its clusters
  add(4, 0);            // no internal snapshots
  add(8, 0);
  add(4, 0xe2792aca);  // The backing file's format. QEMU would otherwise guess it from the disk's content.
  add(4, 3);
  bytes += "raw";
  bytes.resize(backing_name_offset);
  bytes += backing_name;
  bytes.resize(cluster);
  add(8, 2 * cluster);
  bytes.resize(2 * cluster);
  for (std::uint64_t i = 0; i < clusters; ++i) add(2, 1);
  bytes.resize(clusters * cluster);
  return write_file(path, bytes);
}

}  // namespace

bool has_memory(const std::string& directory) {
  return exists(path_in(directory, state_file)) || exists(path_in(directory, stream_file));
}

Result<Template> clone_image(const Template& source, const std::string& target, bool new_overlay) {
  const std::string overlay = path_in(source.directory, overlay_file);
  const bool has_overlay = exists(overlay);
  Template clone = source;
  for (const FileKey& key : file_keys) {
    const std::string& path = source.*key.path;
    if (path.empty()) continue;
    const bool is_written = key.path == &Template::disk && !has_overlay && !new_overlay;
    TRY((is_written ? copy_file : link_file)(path, path_in(target, key.name)));
    clone.*key.path = key.name;
  }
  if (has_overlay) TRY(copy_file(overlay, path_in(target, overlay_file)));
  if (new_overlay && !source.disk.empty()) {
    TRY(create_overlay(path_in(target, overlay_file), file_size(source.disk).value_or(0)));
  }
  TRY(clone.save(target));
  return Template::load(target);
}

Result<> write_raw_disk(const Template& image, const std::string& path) {
  if (image.disk.empty()) return fail(Code::invalid_argument, "{} has no disk", base_name(image.directory));
  const std::string overlay = path_in(image.directory, overlay_file);
  if (!exists(overlay)) return copy_file(image.disk, path);
  return run_tool({"qemu-img", "convert", "-f", "qcow2", "-O", "raw", overlay, path});
}

Result<> clear_image(const std::string& directory) {
  for (const FileKey& key : file_keys) TRY(unlink_file(path_in(directory, key.name)));
  return unlink_file(path_in(directory, overlay_file));
}

Result<> publish_image(const std::string& staged, const std::string& parent, std::string_view name) {
  TRY(sync_files_in(staged));
  TRY(move_path(staged, path_in(parent, name)));
  return sync_path(parent);
}

}  // namespace envd::launcher
