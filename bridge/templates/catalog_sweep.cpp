#include <sys/stat.h>

#include <filesystem>
#include <set>

#include "base/blocking.hpp"
#include "base/fd.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "bridge/shared/staged_file.hpp"
#include "bridge/templates/catalog.hpp"

namespace envd::bridge {
namespace {

constexpr std::chrono::seconds time_to_start = 2h;
constexpr std::chrono::seconds time_kept = 7 * 24h;

bool is_older(std::int64_t seconds, std::chrono::seconds age) {
  return Timestamp::now().seconds - seconds > age.count();
}

struct Found {
  std::string_view folder;
  std::string name;
  std::int64_t modified;
};

std::vector<Found> find_files(const std::string& directory) {
  StagedFile::remove_abandoned(directory + "/uploads");
  std::vector<Found> found;
  for (const std::string_view folder : {"builds", "logs", "uploads"}) {
    const auto names = list_names(fmt::format("{}/{}", directory, folder));
    for (const std::string& name : names ? *names : std::vector<std::string>()) {
      if (StagedFile::is_staged(name)) continue;
      struct stat file{};
      ::stat(fmt::format("{}/{}/{}", directory, folder, name).c_str(), &file);
      found.push_back({folder, name, file.st_mtim.tv_sec});
    }
  }
  return found;
}

void remove_paths(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    std::error_code error;
    std::filesystem::remove_all(path, error);
    if (error) log::warn("cannot remove a build's files", {{"path", path}, {"error", error.message()}});
  }
}

}  // namespace

Task<> Catalog::expire() {
  std::vector<Added> abandoned;
  std::vector<std::string> failed;
  for (const auto& [id, record] : records_) {
    for (const BuildRecord& build : record.builds) {
      if (build.status == BuildStatus::waiting && is_older(build.created_at.seconds, time_to_start)) {
        abandoned.push_back({id, build.id});
      }
    }
    const bool has_succeeded = std::ranges::count(record.builds, BuildStatus::ready, &BuildRecord::status) > 0;
    if (!has_succeeded && is_older(record.updated_at.seconds, time_kept)) failed.push_back(id);
  }
  for (const std::string& id : failed) (void)co_await remove(id);
  for (const Added& build : abandoned)
    co_await fail_build(build.template_id, build.build_id, "base", "the build was requested but never started");
}

Task<> Catalog::sweep() {
  if (directory_.empty() || has_unread_records_) co_return;
  const Mutex::Lock turn = co_await sweeping_.lock();
  const Result<> fresh = co_await refresh();
  if (!fresh) co_return;
  if (is_shared()) co_await fail_abandoned_builds();
  co_await expire();
  // List the files before reading the records, so that the files of a build that starts in between are not deleted.
  auto search = [directory = directory_] { return find_files(directory); };
  const std::vector<Found> files = co_await blocking(search);

  const Result<> still_fresh = co_await shared_.reread();
  if (!still_fresh || has_unread_records_) co_return;
  std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
  std::set<std::string> known;
  std::set<std::string> in_use;
  for (const auto& [id, record] : records_) {
    for (const BuildRecord& build : record.builds) {
      known.insert(build.id);
      if (build.status == BuildStatus::building) in_use.insert(build.id);  // perhaps on another node
    }
    for (const auto& [name, tag] : record.tags) in_use.insert(tag.build_id);
  }
  const auto is_needed = [&](const Found& file) {
    if (file.folder == "builds") return in_use.contains(file.name) || held_.contains(file.name);
    if (file.folder == "logs") return known.contains(std::string(cut(file.name, '.').first));
    return records_.contains(std::string(cut(file.name, '-').first)) && !is_older(file.modified, time_kept);
  };
  std::vector<std::string> unneeded;
  for (const Found& file : files) {
    if (!is_needed(file)) unneeded.push_back(path(file.folder, file.name));
  }
  auto removal = [paths = std::move(unneeded)] { remove_paths(paths); };
  co_await blocking(removal);
}

}  // namespace envd::bridge
