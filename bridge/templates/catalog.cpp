#include "bridge/templates/catalog.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/blocking.hpp"
#include "base/fd.hpp"
#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/utf8.hpp"
#include "bridge/metrics/metrics.hpp"
#include "bridge/templates/build_log.hpp"
#include "bridge/templates/names.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t remembered_builds = 32;

Error no_such_template(std::string_view id) {
  return fail(Code::not_found, "template '{}' was not found", excerpt(id));
}

Result<TemplateRecord> load_record(const std::string& path) {
  TRY_LET(text, read_file(path));
  TemplateRecord record;
  TRY(from_state_file(text, record));
  return record;
}

struct Loaded {
  std::map<std::string, TemplateRecord> records;
  std::size_t unread = 0;
};

Result<Loaded> load_records(const std::string& directory) {
  TRY_LET(names, list_names(directory));
  Loaded loaded;
  for (const std::string& name : names) {
    if (!name.ends_with(".json")) continue;
    const std::string path = fmt::format("{}/{}", directory, name);
    if (Result<TemplateRecord> record = load_record(path)) {
      loaded.records[record->id] = *record;
    } else {
      ++loaded.unread;
      log::error("skipped a state file", {{"path", path}, {"error", record.error().message}});
    }
  }
  return loaded;
}

// Appends the failure to the log unless it already ends in an error, and returns the last entry.
LogEntry end_interrupted_log(const std::string& path, std::string_view cause) {
  BuildLog log = BuildLog::load(path);
  if (log.entries().empty() || log.entries().back().level != "error")
    log.add_failure(cause, log.entries().empty() ? "base" : std::string(log.entries().back().step));
  std::ignore = log.save(path);
  return log.entries().back();
}

void forget_old_builds(TemplateRecord& record) {
  std::size_t excess = record.builds.size() - std::min(record.builds.size(), remembered_builds);
  std::erase_if(record.builds, [&](const BuildRecord& build) {
    const bool goes = excess > 0 && build.has_ended() && record.tags_of(build.id).empty();
    excess -= goes;
    return goes;
  });
}

}  // namespace

Task<Result<>> Catalog::load(Storage storage) {
  if (storage.directory.empty()) co_return {};
  directory_ = std::filesystem::absolute(storage.directory) / "templates";
  for (const std::string_view folder : {"", "records", "builds", "logs", "uploads"})
    CO_TRY(make_private_directory(path(folder)));
  if (storage.is_shared) shared_.share(directory_ + ".version");
  CO_TRY(co_await shared_.load());
  co_await fail_abandoned_builds();
  co_return {};
}

Task<Result<>> Catalog::reload() {
  auto job = [directory = path("records")] { return load_records(directory); };
  CO_TRY_LET(loaded, co_await blocking(job));
  records_ = std::move(loaded.records);
  has_unread_records_ = loaded.unread > 0;
  metrics().unusable_state_files += loaded.unread;
  co_return {};
}

Task<> Catalog::fail_if_abandoned(std::string id, std::string build_id) {
  const Result<FileLock> lock = co_await FileLock::try_take(lock_path(build_id));
  if (!lock) co_return;
  const Result<> fresh = co_await refresh();
  const BuildRecord* build = fresh && records_.contains(id) ? records_.at(id).build(build_id) : nullptr;
  if (!build || build->status != BuildStatus::building) co_return;
  const char* cause = is_shared() ? "its node stopped during the build" : "the bridge was restarted during the build";
  auto job = [file = path("logs", build_id), cause] { return end_interrupted_log(file, cause); };
  const LogEntry last = co_await blocking(job);
  co_await fail_build(id, build_id, last.step, last.message);
}

Task<> Catalog::fail_abandoned_builds() {
  std::vector<Added> running;
  for (const auto& [id, record] : records_) {
    for (const BuildRecord& build : record.builds) {
      if (build.status == BuildStatus::building) running.push_back({id, build.id});
    }
  }
  for (const Added& build : running) co_await fail_if_abandoned(build.template_id, build.build_id);
}

std::string Catalog::path(std::string_view folder, std::string_view name) const {
  return fmt::format("{}/{}{}{}", directory_, folder, name.empty() ? "" : "/", name);
}

const TemplateRecord* Catalog::find_own(std::string_view name_or_id, std::string_view team) const {
  if (const auto found = records_.find(std::string(name_or_id));
      found != records_.end() && may_see(team, found->second.team))
    return &found->second;
  for (const auto& [id, record] : records_) {
    if (record.team == team && std::ranges::count(record.names, name_or_id) > 0) return &record;
  }
  return nullptr;
}

const TemplateRecord* Catalog::find(std::string_view name_or_id, std::string_view team) const {
  if (const TemplateRecord* own = find_own(name_or_id, team)) return own;
  const TemplateRecord* other = find_own(name_or_id, operator_team);
  return other && other->is_usable_by(team) ? other : nullptr;
}

const BuildRecord* Catalog::find_build(std::string_view reference, std::string_view team) const {
  const Reference wanted = Reference::parse(reference);
  const TemplateRecord* record = find(wanted.name, team);
  if (!record) return nullptr;
  const auto held = held_.find(wanted.tag);
  return held != held_.end() && !held->second.expired() ? record->build(wanted.tag) : record->tagged(wanted.tag);
}

Result<std::shared_ptr<BuildFiles>> Catalog::locate(std::string_view reference, std::string_view team) {
  if (const BuildRecord* build = find_build(reference, team)) return hold(build->id);
  const Reference wanted = Reference::parse(reference);
  if (!wanted.has_tag || !find(wanted.name, team)) return nullptr;
  return fail(Code::not_found, "template '{}' has no ready build with the tag '{}'", wanted.name, excerpt(wanted.tag));
}

std::vector<TemplateInfo> Catalog::list() const {
  std::vector<TemplateInfo> listed;
  for (const auto& [id, record] : records_) {
    std::vector<std::string> spellings = record.team == operator_team ? record.names : std::vector<std::string>();
    spellings.push_back(id);
    for (const auto& [tag, target] : record.tags) {
      TemplateInfo& info = listed.emplace_back(TemplateInfo{.build_id = target.build_id, .is_hand_made = false});
      for (const std::string& name : spellings) {
        info.names.push_back(fmt::format("{}:{}", name, tag));
        info.names.push_back(fmt::format("{}:{}", name, target.build_id));
        if (tag == default_tag) info.names.push_back(name);
      }
    }
  }
  return listed;
}

std::shared_ptr<BuildFiles> Catalog::hold(const std::string& build_id) {
  std::shared_ptr<BuildFiles> files = held_[build_id].lock();
  if (files) return files;
  held_[build_id] = files = std::make_shared<BuildFiles>();
  files->build_id = build_id;
  files->directory = path("builds", build_id);
  return files;
}

Task<Result<>> Catalog::save(TemplateRecord record) {
  record.updated_at = Timestamp::now();
  auto job = [file = path("records", record.id + ".json"), text = to_state_file(record)] {
    return replace_file(file, text, 0600);
  };
  CO_TRY(co_await blocking(job));
  records_[record.id] = record;
  co_return {};
}

Task<Result<Catalog::Added>> Catalog::add_build(std::string team, std::string name, BuildRecord build) {
  const auto turn = co_await shared_.take_turn();
  CO_TRY(turn);
  for (const auto& [id, record] : records_) {
    if (record.team != team) continue;
    for (const BuildRecord& earlier : record.builds) {
      if (build.idempotency.key.empty() || earlier.idempotency.key != build.idempotency.key) continue;
      if (earlier.idempotency == build.idempotency) co_return Added{id, earlier.id};
      co_return fail(Code::already_exists, "this Idempotency-Key was used with another request");
    }
  }
  build.id = new_build_id();
  build.created_at = build.updated_at = Timestamp::now();
  const TemplateRecord* known = find_own(name, team);
  TemplateRecord record =
      known ? *known : TemplateRecord{.id = random_id(20), .team = team, .created_at = build.created_at};
  if (!known && !name.empty()) record.names = {name};
  Added added{record.id, build.id};
  record.builds.push_back(std::move(build));
  ++record.build_count;
  forget_old_builds(record);
  CO_TRY(co_await save(std::move(record)));
  co_return std::move(added);
}

Task<Result<>> Catalog::change(std::string id, Edit edit) {
  const auto turn = co_await shared_.take_turn();
  CO_TRY(turn);
  if (!records_.contains(id)) co_return no_such_template(id);
  TemplateRecord record = records_.at(id);
  CO_TRY(edit(record));
  co_return co_await save(std::move(record));
}

Task<Result<>> Catalog::remove(std::string id) {
  const auto turn = co_await shared_.take_turn();
  CO_TRY(turn);
  if (!records_.contains(id)) co_return no_such_template(id);
  auto job = [folder = path("records"), file = path("records", id + ".json")] { return remove_file(folder, file); };
  CO_TRY(co_await blocking(job));
  records_.erase(id);
  co_return {};
}

Task<> Catalog::fail_build(std::string id, std::string build_id, std::string step, std::string message) {
  const auto turn = co_await shared_.take_turn();
  if (!turn) co_return;  // fail_if_abandoned marks it as failed later
  BuildRecord* build = records_.contains(id) ? records_.at(id).build(build_id) : nullptr;
  if (!build || build->has_ended()) co_return;
  build->set_failed(std::move(step), std::move(message));
  const Result<> saved = co_await save(records_.at(id));
  if (!saved) log::error("cannot save a build's failure", {{"buildID", build_id}, {"error", saved.error().message}});
}

void Catalog::count_spawn(std::string_view reference, std::string_view team) {
  if (!find_build(reference, team)) return;
  TemplateRecord& record = records_.at(find(Reference::parse(reference).name, team)->id);
  ++record.spawn_count;
  record.last_spawned_at = Timestamp::now();
}

}  // namespace envd::bridge
