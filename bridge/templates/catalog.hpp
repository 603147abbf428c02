// The templates that the API has built, with their names and tags. Its directory holds:
//
//   records/TEMPLATE-ID.json   builds/BUILD-ID/   logs/BUILD-ID   uploads/TEMPLATE-ID-HASH
//
// A change is on disk before anybody sees it. Files that no record needs are swept afterwards.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "bridge/shared/shared_records.hpp"
#include "bridge/shared/storage.hpp"
#include "bridge/templates/record.hpp"

namespace envd::bridge {

class Catalog final : public BuiltTemplates {
 public:
  using Edit = std::function<Result<>(TemplateRecord&)>;
  struct Added {
    std::string template_id;
    std::string build_id;
  };

  // With no directory it stays empty.
  Task<Result<>> load(Storage storage);
  Task<Result<>> refresh() { return shared_.refresh(); }
  bool is_shared() const { return shared_.is_shared(); }
  std::string path(std::string_view folder, std::string_view name = {}) const;

  // The references and pointers that these return are valid until the next co_await.
  const std::map<std::string, TemplateRecord>& all() const { return records_; }
  // Finds the team's own template, or else one that the operator has made public.
  const TemplateRecord* find(std::string_view name_or_id, std::string_view team) const;
  const TemplateRecord* find_own(std::string_view name_or_id, std::string_view team) const;
  // The build that a create with this reference would use, or null if it would use no built template.
  const BuildRecord* find_build(std::string_view reference, std::string_view team) const;

  Result<std::shared_ptr<BuildFiles>> locate(std::string_view reference, std::string_view team) override;
  std::vector<TemplateInfo> list() const override;
  // While the result is held, TEMPLATE-ID:BUILD-ID resolves even if the build has no tag.
  std::shared_ptr<BuildFiles> hold(const std::string& build_id);

  // Makes the template if there is none of that name or id, or if `name` is empty.
  Task<Result<Added>> add_build(std::string team, std::string name, BuildRecord build);
  Task<Result<>> change(std::string id, Edit edit);
  Task<Result<>> remove(std::string id);
  // Marks the build as failed even if that cannot be saved, since a restart would also mark it as failed.
  Task<> fail_build(std::string id, std::string build_id, std::string step, std::string message);
  // The bridge that runs a build holds this lock, so a `building` build whose lock is free has been abandoned.
  std::string lock_path(std::string_view build_id) const { return path("logs", build_id) + ".lock"; }
  Task<> fail_if_abandoned(std::string id, std::string build_id);
  // The count is saved with the template's next change.
  void count_spawn(std::string_view reference, std::string_view team);

  // Deletes unneeded files. Also fails builds that were never started, and drops old templates that never built.
  Task<> sweep();

 private:
  Task<Result<>> reload();
  Task<Result<>> save(TemplateRecord record);
  Task<> fail_abandoned_builds();
  Task<> expire();

  std::string directory_;
  std::map<std::string, TemplateRecord> records_;
  std::map<std::string, std::weak_ptr<BuildFiles>, std::less<>> held_;
  bool has_unread_records_ = false;  // disables the sweep, which would delete those records' files
  SharedRecords shared_{[this] { return reload(); }};
  Mutex sweeping_;
};

}  // namespace envd::bridge
