#include "bridge/mounts/volumes.hpp"

#include <sys/stat.h>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/mounts/volume_files.hpp"
#include "bridge/mounts/worker/worker.hpp"
#include "bridge/shared/staged_file.hpp"
#include "bridge/shared/state_file.hpp"

namespace envd::mounts {
namespace {

constexpr std::size_t longest_name = 128;
constexpr std::size_t max_volumes = 65536;

std::string record_path(const Volume& volume) { return volume.directory + "/volume.json"; }
std::string ledger_path(const Volume& volume) { return fmt::format("{}/{}", volume.directory, volume_ledger); }

Result<> read_record(Volume& volume) {
  TRY_LET(text, read_file(record_path(volume)));
  TRY(read_state_file(text, volume));
  if (volume.token.empty()) return fail(Code::invalid_argument, "token is empty");
  return {};
}

Result<> make_on_disk(const Volume& volume) {
  for (const std::string& path : {volume.directory, fmt::format("{}/{}", volume.directory, volume_files)}) {
    if (::mkdir(path.c_str(), 0700) < 0) return os_error(errno, "make the volume's folder");
  }
  TRY(open_at(AT_FDCWD, ledger_path(volume), O_WRONLY | O_CREAT, 0600));
  // Mode 0777, like /tmp without the sticky bit, so that any user in any sandbox can create files there.
  TRY_LET(files, VolumeFiles::open(volume));
  const Result<FileInfo> opened_up = files.update("/", {.mode = 0777});
  if (!opened_up) return opened_up.error().with_context("volumes need a filesystem with user extended attributes");
  TRY(replace_file(record_path(volume), write_state_file(volume), 0600));
  TRY_LET(parent, open_at(AT_FDCWD, volume.directory + "/..", O_RDONLY | O_DIRECTORY));
  if (::fsync(parent.get()) < 0) return os_error(errno, "sync the volumes' folder");
  return {};
}

void remove_from_disk(const std::string& directory, const std::string& id) {
  Result<Fd> parent = open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
  const Result<> removed = parent ? remove_tree(std::move(*parent), id) : parent.error();
  if (!removed) log::warn("a deleted volume's files remain", {{"volumeID", id}, {"error", removed.error().message}});
}

struct Listing {
  std::vector<Volume> volumes;
  std::vector<std::string> remains;  // the ids of half-created or half-deleted volumes
};

Result<Listing> list_volumes(const std::string& directory, std::uint64_t size_limit, bool is_start) {
  TRY_LET(ids, list_names(directory));
  Listing found;
  for (const std::string& id : ids) {
    if (!id.starts_with("vol-")) continue;
    Volume volume{.id = id, .directory = fmt::format("{}/{}", directory, id), .size_limit = size_limit};
    const Result<> read = read_record(volume);
    if (read) {
      // The usage file is never synced and may be too low after a power cut, so truncate it to force a recount.
      if (is_start) (void)open_at(AT_FDCWD, ledger_path(volume), O_WRONLY | O_CREAT | O_TRUNC, 0600);
      if (is_start) StagedFile::remove_abandoned(volume.directory);
      found.volumes.push_back(std::move(volume));
    } else if (read.error().os_error == ENOENT) {
      found.remains.push_back(id);
    } else {
      log::error("skipped a volume", {{"volumeID", id}, {"error", read.error().message}});
    }
  }
  return found;
}

}  // namespace

Task<Result<>> Volumes::load(Storage storage, std::uint64_t size_limit) {
  if (storage.directory.empty()) co_return {};
  directory_ = storage.directory + "/volumes";
  size_limit_ = size_limit;
  CO_TRY(make_private_directory(directory_));
  if (storage.is_shared) records_.share(directory_ + ".version");
  co_return co_await records_.load();
}

Task<Result<>> Volumes::reload() {
  const bool is_first = !std::exchange(is_loaded_, true);
  auto job = [directory = directory_, limit = size_limit_, is_first] {
    return list_volumes(directory, limit, is_first);
  };
  CO_TRY_LET(found, co_await blocking(job));
  ById before = std::exchange(volumes_, {});
  for (const Volume& volume : found.volumes) {
    // Reuse the existing pointer, since its reference count is what prevents deletion.
    const VolumePtr& known = before[volume.id];
    volumes_[volume.id] = known ? known : std::make_shared<const Volume>(volume);
  }
  if (!is_first) co_return {};
  for (const std::string& id : found.remains)
    in_background([directory = directory_, id] { remove_from_disk(directory, id); });
  co_return {};
}

Result<> Volumes::check_offered() const {
  if (directory_.empty())
    return fail(Code::unimplemented, "this bridge runs without --state-dir, so it has no volumes");
  return {};
}

Result<VolumePtr> Volumes::find(std::string_view id_or_name, std::string_view team) const {
  TRY(check_offered());
  if (const auto found = volumes_.find(id_or_name); found != volumes_.end() && may_see(team, found->second->team))
    return found->second;
  for (const auto& [id, volume] : volumes_) {
    if (volume->name == id_or_name && volume->team == team) return volume;
  }
  return fail(Code::not_found, "volume '{}' was not found", excerpt(id_or_name));
}

VolumePtr Volumes::authenticate(std::string_view id_or_name, std::string_view token) const {
  for (const auto& [id, volume] : volumes_) {
    if ((id == id_or_name || volume->name == id_or_name) && secrets_equal(token, volume->token)) return volume;
  }
  return nullptr;
}

Task<Result<VolumePtr>> Volumes::create(std::string name, std::string team) {
  CO_TRY(check_offered());
  if (name.size() > longest_name ||
      to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string::npos) {
    co_return fail(Code::invalid_argument, "a volume's name has up to {} letters, digits, '_' and '-'", longest_name);
  }
  const auto turn = co_await records_.take_turn();
  CO_TRY(turn);
  if (find(name, team)) co_return fail(Code::already_exists, "volume '{}' exists already", name);
  if (volumes_.size() >= max_volumes)
    co_return fail(Code::resource_exhausted, "this bridge has {} volumes", max_volumes);
  const std::string id = "vol-" + random_id(20);
  const Volume volume{
      id, name.empty() ? id : name, to_hex(random_bytes(32)), fmt::format("{}/{}", directory_, id), size_limit_, team};
  auto job = [volume, directory = directory_] {
    Result<> made = make_on_disk(volume);
    if (!made) remove_from_disk(directory, volume.id);
    return made;
  };
  CO_TRY(co_await blocking(job));
  co_return volumes_[id] = std::make_shared<const Volume>(volume);
}

Task<Result<>> Volumes::remove_record(const std::string& id) {
  const auto turn = co_await records_.take_turn();
  CO_TRY(turn);
  auto entry = volumes_.extract(id);
  if (!entry) co_return {};
  const Volume volume = *entry.mapped();
  Result<> outcome = fail(Code::failed_precondition, "volume '{}' is being mounted", volume.name);
  auto job = [volume] { return remove_file(volume.directory, record_path(volume)); };
  if (entry.mapped().use_count() == 1) outcome = co_await blocking(job);
  if (!outcome) volumes_.insert(std::move(entry));
  co_return std::move(outcome);
}

Task<Result<>> Volumes::remove(std::string id) {
  CO_TRY(co_await remove_record(id));
  auto job = [directory = directory_, id] { remove_from_disk(directory, id); };
  co_await blocking(job, Lane::transfer);
  co_return {};
}

}  // namespace envd::mounts
