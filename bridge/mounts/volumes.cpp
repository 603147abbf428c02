#include "bridge/mounts/volumes.hpp"

#include <sys/stat.h>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/mounts/volume_files.hpp"
#include "bridge/mounts/worker/worker.hpp"
#include "rpc/json_object.hpp"

namespace envd::mounts {
namespace {

constexpr std::int64_t format_version = 1;
constexpr std::size_t longest_name = 128;
constexpr std::size_t most_volumes = 65536;

std::string record_path(const Volume& volume) { return volume.directory + "/volume.json"; }
std::string ledger_path(const Volume& volume) { return fmt::format("{}/{}", volume.directory, volume_ledger); }

Result<> read_record(Volume& volume) {
  TRY_LET(text, read_file(record_path(volume)));
  TRY_LET(file, JsonObject::parse(text));
  std::int64_t version = 0;
  file.require("version", version).require("name", volume.name).require("token", volume.token);
  if (version > format_version) file.reject("version", "is of a later release");
  if (volume.token.empty()) file.reject("token", "is empty");
  return file.status();
}

Result<> make_on_disk(const Volume& volume) {
  for (const std::string& path : {volume.directory, fmt::format("{}/{}", volume.directory, volume_files)}) {
    if (::mkdir(path.c_str(), 0700) < 0) return os_error(errno, "make the volume's folder");
  }
  TRY(open_at(AT_FDCWD, ledger_path(volume), O_WRONLY | O_CREAT, 0600));
  // As /tmp, less the sticky bit: any account in any sandbox may begin there.
  TRY_LET(files, VolumeFiles::open(volume));
  const Result<FileInfo> opened_up = files.update("/", {.mode = 0777});
  if (!opened_up) return opened_up.error().with_context("volumes need a filesystem with user extended attributes");
  std::string text;
  JsonWriter(text)
      .begin_object()
      .member("version", format_version)
      .member("name", volume.name)
      .member("token", volume.token)
      .end_object();
  TRY(replace_file(record_path(volume), text + "\n", 0600));
  TRY_LET(parent, open_at(AT_FDCWD, volume.directory + "/..", O_RDONLY | O_DIRECTORY));
  if (::fsync(parent.get()) < 0) return os_error(errno, "sync the volumes' folder");
  return {};
}

void remove_from_disk(const std::string& directory, const std::string& id) {
  Result<Fd> parent = open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
  const Result<> removed = parent ? remove_tree(std::move(*parent), id) : parent.error();
  if (!removed) log::warn("a deleted volume's files remain", {{"volumeID", id}, {"error", removed.error().message}});
}

}  // namespace

Result<> Volumes::load(const std::string& state_directory, std::uint64_t size_limit) {
  if (state_directory.empty()) return {};
  directory_ = state_directory + "/volumes";
  size_limit_ = size_limit;
  if (::mkdir(directory_.c_str(), 0700) < 0 && errno != EEXIST) return os_error(errno, "cannot make '{}'", directory_);
  TRY_LET(ids, list_names(directory_));
  for (const std::string& id : ids) {
    if (!id.starts_with("vol-")) continue;
    Volume volume{.id = id, .directory = fmt::format("{}/{}", directory_, id), .size_limit = size_limit};
    const Result<> read = read_record(volume);
    if (read) {
      // The usage is never synced, so after a power cut it may be too low.
      (void)open_at(AT_FDCWD, ledger_path(volume), O_WRONLY | O_CREAT | O_TRUNC, 0600);
      volumes_[id] = std::make_shared<const Volume>(std::move(volume));
    } else if (read.error().os_error == ENOENT) {
      in_background([directory = directory_, id] { remove_from_disk(directory, id); });  // half made, or half deleted
    } else {
      log::error("skipped a volume", {{"volumeID", id}, {"error", read.error().message}});
    }
  }
  return {};
}

Result<> Volumes::check_offered() const {
  if (directory_.empty())
    return fail(Code::unimplemented, "this bridge runs without --state-dir, so it has no volumes");
  return {};
}

Result<VolumePtr> Volumes::find(std::string_view id_or_name) const {
  TRY(check_offered());
  if (const auto found = volumes_.find(id_or_name); found != volumes_.end()) return found->second;
  for (const auto& [id, volume] : volumes_) {
    if (volume->name == id_or_name) return volume;
  }
  return fail(Code::not_found, "volume '{}' was not found", excerpt(id_or_name));
}

Task<Result<VolumePtr>> Volumes::create(std::string name) {
  CO_TRY(check_offered());
  if (name.size() > longest_name ||
      to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string::npos) {
    co_return fail(Code::invalid_argument, "a volume's name has up to {} letters, digits, '_' and '-'", longest_name);
  }
  const Mutex::Lock turn = co_await creating_.lock();
  if (find(name)) co_return fail(Code::already_exists, "volume '{}' exists already", name);
  if (volumes_.size() >= most_volumes)
    co_return fail(Code::resource_exhausted, "this bridge has {} volumes", most_volumes);
  const std::string id = "vol-" + random_id(20);
  const Volume volume{id, name.empty() ? id : name, to_hex(random_bytes(32)), fmt::format("{}/{}", directory_, id),
                      size_limit_};
  auto job = [volume, directory = directory_] {
    Result<> made = make_on_disk(volume);
    if (!made) remove_from_disk(directory, volume.id);
    return made;
  };
  CO_TRY(co_await blocking(job));
  co_return volumes_[id] = std::make_shared<const Volume>(volume);
}

Task<Result<>> Volumes::remove(std::string id) {
  auto entry = volumes_.extract(id);
  if (!entry) co_return {};
  const Volume volume = *entry.mapped();
  Result<> outcome = fail(Code::failed_precondition, "volume '{}' is being mounted", volume.name);
  if (entry.mapped().use_count() == 1) {
    auto job = [volume, directory = directory_]() -> Result<> {
      TRY(remove_file(volume.directory, record_path(volume)));
      remove_from_disk(directory, volume.id);
      return {};
    };
    outcome = co_await blocking(job, Lane::transfer);
  }
  if (!outcome) volumes_.insert(std::move(entry));
  co_return std::move(outcome);
}

}  // namespace envd::mounts
