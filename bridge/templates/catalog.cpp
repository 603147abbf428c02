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

void fail_interrupted(BuildRecord& build, const std::string& log_path) {
  constexpr std::string_view cause = "the bridge was restarted during the build";
  BuildLog log = BuildLog::load(log_path);
  const LogEntry last = log.entries().empty() ? LogEntry{.step = "base"} : log.entries().back();
  build.set_failed(last.step, last.level == "error" ? last.message : log.add_failure(cause, last.step));
  std::ignore = log.save(log_path);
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

Result<> Catalog::load(const std::string& state_directory) {
  if (state_directory.empty()) return {};
  directory_ = std::filesystem::absolute(state_directory) / "templates";
  for (const std::string_view folder : {"", "records", "builds", "logs", "uploads"}) {
    const std::string made = path(folder);
    if (::mkdir(made.c_str(), 0700) < 0 && errno != EEXIST) return os_error(errno, "cannot make '{}'", made);
  }
  TRY_LET(names, list_names(path("records")));
  for (const std::string& name : names) {
    if (!name.ends_with(".json")) continue;
    if (Result<TemplateRecord> record = load_record(path("records", name))) {
      for (BuildRecord& build : record->builds) {
        if (build.status == BuildStatus::building) fail_interrupted(build, path("logs", build.id));
      }
      records_[record->id] = *record;
    } else {
      has_unread_records_ = true;
      ++metrics().unusable_state_files;
      log::error("skipped a state file", {{"path", path("records", name)}, {"error", record.error().message}});
    }
  }
  return {};
}

std::string Catalog::path(std::string_view folder, std::string_view name) const {
  return fmt::format("{}/{}{}{}", directory_, folder, name.empty() ? "" : "/", name);
}

const TemplateRecord* Catalog::find(std::string_view name_or_id) const {
  if (const auto found = records_.find(std::string(name_or_id)); found != records_.end()) return &found->second;
  for (const auto& [id, record] : records_) {
    if (std::ranges::count(record.names, name_or_id) > 0) return &record;
  }
  return nullptr;
}

const BuildRecord* Catalog::find_build(std::string_view reference) const {
  const Reference wanted = Reference::parse(reference);
  const TemplateRecord* record = find(wanted.name);
  if (!record) return nullptr;
  const auto held = held_.find(wanted.tag);
  return held != held_.end() && !held->second.expired() ? record->build(wanted.tag) : record->tagged(wanted.tag);
}

Result<std::shared_ptr<BuildFiles>> Catalog::locate(std::string_view reference) {
  if (const BuildRecord* build = find_build(reference)) return hold(build->id);
  const Reference wanted = Reference::parse(reference);
  if (!wanted.has_tag || !find(wanted.name)) return nullptr;
  return fail(Code::not_found, "template '{}' has no ready build with the tag '{}'", wanted.name, excerpt(wanted.tag));
}

std::vector<TemplateInfo> Catalog::list() const {
  std::vector<TemplateInfo> listed;
  for (const auto& [id, record] : records_) {
    std::vector<std::string> spellings = record.names;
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

Task<Result<Catalog::Added>> Catalog::add_build(std::string name, BuildRecord build) {
  const Mutex::Lock turn = co_await changing_.lock();
  for (const auto& [id, record] : records_) {
    for (const BuildRecord& earlier : record.builds) {
      if (build.idempotency.key.empty() || earlier.idempotency.key != build.idempotency.key) continue;
      if (earlier.idempotency == build.idempotency) co_return Added{id, earlier.id};
      co_return fail(Code::already_exists, "this Idempotency-Key was used with another request");
    }
  }
  build.id = new_build_id();
  build.created_at = build.updated_at = Timestamp::now();
  const TemplateRecord* known = find(name);
  TemplateRecord record = known ? *known : TemplateRecord{.id = random_id(20), .created_at = build.created_at};
  if (!known && !name.empty()) record.names = {name};
  Added added{record.id, build.id};
  record.builds.push_back(std::move(build));
  ++record.build_count;
  forget_old_builds(record);
  CO_TRY(co_await save(std::move(record)));
  co_return std::move(added);
}

Task<Result<>> Catalog::change(std::string id, Edit edit) {
  const Mutex::Lock turn = co_await changing_.lock();
  if (!records_.contains(id)) co_return no_such_template(id);
  TemplateRecord record = records_.at(id);
  CO_TRY(edit(record));
  co_return co_await save(std::move(record));
}

Task<Result<>> Catalog::remove(std::string id) {
  const Mutex::Lock turn = co_await changing_.lock();
  if (!records_.contains(id)) co_return no_such_template(id);
  auto job = [folder = path("records"), file = path("records", id + ".json")] { return remove_file(folder, file); };
  CO_TRY(co_await blocking(job));
  records_.erase(id);
  co_return {};
}

Task<> Catalog::fail_build(std::string id, std::string build_id, std::string step, std::string message) {
  const Mutex::Lock turn = co_await changing_.lock();
  BuildRecord* build = records_.contains(id) ? records_.at(id).build(build_id) : nullptr;
  if (!build || build->has_ended()) co_return;
  build->set_failed(std::move(step), std::move(message));
  const Result<> saved = co_await save(records_.at(id));
  if (!saved) log::error("cannot save a build's failure", {{"buildID", build_id}, {"error", saved.error().message}});
}

void Catalog::count_spawn(std::string_view reference) {
  if (!find_build(reference)) return;
  TemplateRecord& record = records_.at(find(Reference::parse(reference).name)->id);
  ++record.spawn_count;
  record.last_spawned_at = Timestamp::now();
}

}  // namespace envd::bridge
