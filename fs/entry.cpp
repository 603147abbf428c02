#include "fs/entry.hpp"

#include "base/budget.hpp"
#include "fs/resolve.hpp"

namespace envd::fs {
namespace {

// Details that are inaccessible or gone are omitted from an entry, but running out of descriptors is an error.
Result<> leave_out(const Error& error) { return error.code == Code::resource_exhausted ? error : Result<>(); }

Result<> describe_content(Entry& entry, const struct stat& status, const Place& place, const std::string& real_path) {
  entry.mode = status.st_mode & 0777;
  if (S_ISREG(status.st_mode)) entry.kind = Kind::file;
  if (S_ISDIR(status.st_mode)) entry.kind = Kind::directory;
  if (entry.kind == Kind::other) return {};
  auto metadata = place.metadata(real_path);
  if (!metadata) return leave_out(metadata.error());
  entry.metadata = std::move(*metadata);
  return {};
}

Result<> describe_target(Entry& entry, const Caller& caller) {
  entry.link_target = entry.path;
  const auto place = resolve(caller, entry.path);
  if (!place) return leave_out(place.error());
  const auto status = place->status();
  if (!status) return {};
  entry.link_target = place->real_path;
  return describe_content(entry, *status, *place, place->real_path);
}

}  // namespace

std::size_t Entry::footprint() const {
  return sizeof(Entry) + heap_size(path) + (link_target ? heap_size(*link_target) : 0) + footprint_of(metadata);
}

Result<Entry> describe(const Caller& caller, const Accounts& accounts, const Place& place,
                       const std::string& real_path) {
  TRY_LET(status, place.status());
  Entry entry{.path = place.path(),
              .size = status.st_size,
              .permissions = permission_text(status.st_mode),
              .owner = accounts.user_name(status.st_uid),
              .group = accounts.group_name(status.st_gid),
              .modified = {status.st_mtim.tv_sec, static_cast<std::int32_t>(status.st_mtim.tv_nsec)}};
  TRY(S_ISLNK(status.st_mode) ? describe_target(entry, caller) : describe_content(entry, status, place, real_path));
  return entry;
}

Result<Entry> stat_entry(const Caller& caller, std::string_view path) {
  TRY_LET(full, caller.expand(path));
  TRY_LET(place, resolve(caller, full, {.follow = full.ends_with('/') || full.ends_with("/.")}));
  return describe(caller, *Accounts::current(), place, place.real_path);
}

std::string permission_text(mode_t mode) {
  std::string text;
  if (S_ISDIR(mode)) text += 'd';
  if (S_ISLNK(mode)) text += 'L';
  if (S_ISBLK(mode) || S_ISCHR(mode)) text += 'D';
  if (S_ISFIFO(mode)) text += 'p';
  if (S_ISSOCK(mode)) text += 'S';
  if (mode & S_ISUID) text += 'u';
  if (mode & S_ISGID) text += 'g';
  if (S_ISCHR(mode)) text += 'c';
  if (mode & S_ISVTX) text += 't';
  if (text.empty()) text += '-';
  for (int bit = 0; bit < 9; ++bit) text += mode & (0400 >> bit) ? "rwx"[bit % 3] : '-';
  return text;
}

}  // namespace envd::fs
