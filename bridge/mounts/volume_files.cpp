#include "bridge/mounts/volume_files.hpp"

#include <algorithm>
#include <climits>

#include "base/text.hpp"
#include "bridge/mounts/worker/worker.hpp"
#include "fs/link_owners.hpp"
#include "fs/path.hpp"
#include "fs/remove_tree.hpp"

namespace envd::mounts {
namespace {

constexpr std::size_t max_listed = 100'000;
constexpr std::size_t max_listed_bytes = 32 << 20;

Result<std::string> checked_path(std::string_view path) {
  if (path.empty() || path.size() >= PATH_MAX || path.find('\0') != std::string_view::npos) {
    return fail(Code::invalid_argument, "path is required, and must be shorter than 4,096 bytes, with no NUL");
  }
  if (std::ranges::count(split(path, '/'), "..") > 0)
    return fail(Code::invalid_argument, "a path may not have '..' in it");
  return fs::clean_path(fmt::format("/{}", path));
}

// Both take a clean path.
std::string parent_of(const std::string& path) { return path.substr(0, std::max<std::size_t>(path.rfind('/'), 1)); }
std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

Result<> remove_tree(Fd directory, const std::string& name) {
  const fs::Directory parent(std::make_shared<const Fd>(std::move(directory)),
                             std::make_shared<const fs::LinkOwners>());
  return fs::remove_tree(parent.at(name, name));
}

Result<VolumeFiles> VolumeFiles::open(const Volume& volume) {
  const Result<Fd> directory = open_at(AT_FDCWD, volume.directory, O_PATH | O_DIRECTORY);
  if (!directory) return os_error(directory.error().os_error, "open the volume");
  TRY_LET(top, open_below(directory->get(), std::string(volume_files)));
  TRY_LET(ledger, open_at(directory->get(), std::string(volume_ledger), O_RDWR));
  return VolumeFiles(Folder(std::move(top), false, Quota(std::move(ledger), volume.size_limit)));
}

Result<Entry> VolumeFiles::find(const std::string& clean_path, Links links) const {
  return open_below(folder_.root().fd.get(), "." + clean_path, links);
}

FileInfo VolumeFiles::describe(std::string path, const Entry& entry) const {
  FileInfo info{std::move(path), folder_.shown(entry)};
  if (!S_ISLNK(entry.status.st_mode)) return info;
  std::array<char, PATH_MAX> target{};
  if (::readlinkat(entry.fd.get(), "", target.data(), target.size() - 1) > 0) info.target = target.data();
  return info;
}

Result<FileInfo> VolumeFiles::status(std::string_view path) {
  TRY_LET(clean, checked_path(path));
  TRY_LET(entry, find(clean, Links::on_the_way));
  return describe(clean, entry);
}

Result<std::vector<FileInfo>> VolumeFiles::list(std::string_view path, std::size_t depth) {
  TRY_LET(clean, checked_path(path));
  TRY_LET(top, find(clean, Links::follow_below));
  if (!top.is_directory()) return os_error(ENOTDIR, "list");
  std::vector<FileInfo> files;
  std::size_t bytes = 0;
  const auto is_too_long = [&] { return files.size() > max_listed || bytes > max_listed_bytes; };
  const Result<> walked = walk(top, [&](const Entry& directory, const std::string& below, const Listed& listed) {
    const Result<Entry> entry = folder_.child(directory, std::string(listed.name));
    if (!entry) return Walk::skip;
    files.push_back(describe(fs::clean_path(fmt::format("{}/{}/{}", clean, below, listed.name)), *entry));
    bytes += files.back().path.size() + files.back().target.size();
    if (is_too_long()) return Walk::stop;
    return static_cast<std::size_t>(std::ranges::count(below, '/')) + 1 < depth ? Walk::go_on : Walk::skip;
  });
  if (is_too_long()) return fail(Code::invalid_argument, "there is too much to list; ask for less depth");
  TRY(walked);
  std::ranges::sort(files, {}, &FileInfo::path);
  return files;
}

// Creates the missing parent directories, and returns the innermost one.
Result<Entry> VolumeFiles::make_parents(const std::string& clean_path, Owner owner) {
  Result<Entry> directory = find("/", Links::refuse);
  for (std::size_t end = 0; directory && (end = clean_path.find('/', end + 1)) != std::string::npos;) {
    const std::string path = clean_path.substr(0, end);
    Result<Entry> next = find(path, Links::follow_below);
    if (!next && next.error().os_error == ENOENT) {
      next = folder_.make(*directory, name_of(path), {S_IFDIR | 0755, owner});
      if (!next && next.error().os_error == EEXIST) next = find(path, Links::follow_below);
    }
    directory = std::move(next);
  }
  return directory;
}

Result<FileInfo> VolumeFiles::make_directory(std::string_view path, Attributes attributes, bool with_parents) {
  TRY_LET(clean, checked_path(path));
  const Result<Entry> present = find(clean, Links::on_the_way);
  if (present && with_parents && present->is_directory()) return describe(clean, *present);
  if (present) return os_error(EEXIST, "make the directory");
  TRY_LET(parent, with_parents ? make_parents(clean, attributes.owner) : find(parent_of(clean), Links::follow_below));
  const mode_t mode = S_IFDIR | (attributes.mode.value_or(0755) & ~S_IFMT);
  TRY_LET(made, folder_.make(parent, name_of(clean), {mode, attributes.owner}));
  return describe(clean, made);
}

Result<> VolumeFiles::apply(const Entry& entry, Attributes attributes) {
  if (attributes.mode) TRY(folder_.set_mode(entry, *attributes.mode));
  return folder_.set_owner(entry, attributes.owner);
}

Result<FileInfo> VolumeFiles::update(std::string_view path, Attributes attributes) {
  TRY_LET(clean, checked_path(path));
  TRY_LET(entry, find(clean, Links::follow_below));
  TRY(apply(entry, attributes));
  TRY(entry.refresh());
  return describe(clean, entry);
}

Result<> VolumeFiles::remove(std::string_view path) {
  TRY_LET(clean, checked_path(path));
  if (clean == "/") return fail(Code::invalid_argument, "the top goes only with the volume");
  TRY_LET(parent, find(parent_of(clean), Links::follow_below));
  TRY_LET(target, folder_.child(parent, name_of(clean)));
  if (!target.is_directory()) return folder_.remove(parent, name_of(clean), 0);
  Result<> removed = remove_tree(std::move(parent.fd), name_of(clean));
  const Quota::Turn turn(folder_.quota());
  folder_.quota()->ask_for_count();
  return removed;
}

Result<Entry> VolumeFiles::open_to_read(std::string_view path) {
  TRY_LET(clean, checked_path(path));
  TRY_LET(entry, find(clean, Links::follow_below));
  return folder_.open(entry, O_RDONLY);
}

Result<StagedFile> VolumeFiles::start_upload(const Volume& volume, std::string_view path) {
  TRY(checked_path(path));
  return StagedFile::create(volume.directory);  // beside the files, where no guest sees it
}

// A link at the path itself is replaced, not followed.
Result<FileInfo> VolumeFiles::finish_upload(StagedFile& staged, std::string_view path, Attributes attributes,
                                            bool replaces) {
  TRY_LET(clean, checked_path(path));
  TRY_LET(file, duplicate(staged.fd()));
  TRY_LET(upload, Entry::of(std::move(file)));
  const Result<Entry> old = find(clean, Links::on_the_way);
  if (old && old->is_directory()) return os_error(EISDIR, "write");
  Attributes before{.mode = 0644};
  if (old && S_ISREG(old->status.st_mode)) before = folder_.remembered(*old);
  TRY(apply(upload, before));
  TRY(apply(upload, attributes));
  if (::fsync(upload.fd.get()) < 0) return os_error(errno, "write");
  TRY(upload.refresh());
  TRY_LET(parent, make_parents(clean, attributes.owner));
  TRY(folder_.publish(upload, parent, name_of(clean), replaces));
  TRY(sync_directory(parent));
  TRY(upload.refresh());
  FileInfo info = describe(clean, upload);
  upload.fd = Fd();
  staged.drop_name();
  return info;
}

}  // namespace envd::mounts
