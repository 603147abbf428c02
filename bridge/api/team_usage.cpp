#include "bridge/api/team_usage.hpp"

namespace envd::bridge {
namespace {

// Each object counts at its maximum size, since a guest can fill its disk without passing admission again.
Resources stored_by(const Services& services, const std::string& team) {
  Resources stored;
  for (const SnapshotRecord* snapshot : services.snapshots.all()) {
    if (snapshot->team == team) stored = stored + resources_of_image(snapshot->size);
  }
  for (const auto& [id, record] : services.catalog.all()) {
    if (record.team != team) continue;
    for (const BuildRecord& build : record.builds) {
      if (build.status == BuildStatus::building) stored = stored + resources_of_image(build.least_size());
      if (!record.tags_of(build.id).empty()) stored = stored + resources_of_image(build.size);
    }
  }
  for (const auto& [id, volume] : services.volumes.all()) {
    if (volume->team == team) stored = stored + services.volumes.size_of_each();
  }
  return stored;
}

}  // namespace

Task<Result<UsedElsewhere>> count_elsewhere(Services& services, std::string team) {
  UsedElsewhere used;
  if (services.cluster) {
    const std::string path = fmt::format("{}/locks/team-{}", services.cluster->options().shared_directory, team);
    CO_TRY_LET(lock, co_await FileLock::take(path, FileLock::Mode::exclusive));
    used.lock.emplace(std::move(lock));
    const Inquiry inquiry{.team = team};
    const auto reports = co_await inquire(*services.cluster, inquiry);
    for (const auto& [node, report] : reports) {
      if (report) used.resources = used.resources + report->used_by_team;
    }
    if (services.admission.limits_of(team).disk_mb != unlimited) CO_TRY(co_await refresh_shared(services));
  }
  if (services.admission.limits_of(team).disk_mb != unlimited)
    used.resources = used.resources + stored_by(services, team);
  co_return std::move(used);
}

}  // namespace envd::bridge
