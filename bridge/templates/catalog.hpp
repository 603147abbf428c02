// The templates that the API has built, with their names and tags. Its directory holds:
//
//   records/TEMPLATE-ID.json   builds/BUILD-ID/   logs/BUILD-ID   uploads/TEMPLATE-ID-HASH   builder/
//
// A change is on disk before anybody sees it. Files that no record needs are swept afterwards.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/event.hpp"
#include "bridge/templates/record.hpp"

namespace envd::bridge {

class Catalog final : public BuiltTemplates {
 public:
  using Edit = std::function<Result<>(TemplateRecord&)>;
  struct Added {
    std::string template_id;
    std::string build_id;
  };

  // With no state directory it stays empty. Builds that were under way have failed. Blocks.
  Result<> load(const std::string& state_directory);
  std::string path(std::string_view folder, std::string_view name = {}) const;

  // What these give is good until the next co_await.
  const std::map<std::string, TemplateRecord>& all() const { return records_; }
  const TemplateRecord* find(std::string_view name_or_id) const;
  // Null unless a create that names this would get a built template.
  const BuildRecord* find_build(std::string_view reference) const;

  Result<std::shared_ptr<BuildFiles>> locate(std::string_view reference) override;
  std::vector<TemplateInfo> list() const override;
  // While this is held, TEMPLATE-ID:BUILD-ID is located even if the build has no tag.
  std::shared_ptr<BuildFiles> hold(const std::string& build_id);

  // Makes the template if there is none of that name or id, or if `name` is empty.
  Task<Result<Added>> add_build(std::string name, BuildRecord build);
  Task<Result<>> change(std::string id, Edit edit);
  Task<Result<>> remove(std::string id);
  // Holds even if it cannot be saved, since a restart comes to the same conclusion.
  Task<> fail_build(std::string id, std::string build_id, std::string step, std::string message);
  // It is saved with the template's next change.
  void count_spawn(std::string_view reference);

  // Also drops builds that nobody started, and old templates of which no build succeeded.
  Task<> sweep();

 private:
  Task<Result<>> save(TemplateRecord record);
  Task<> expire();

  std::string directory_;
  std::map<std::string, TemplateRecord> records_;
  std::map<std::string, std::weak_ptr<BuildFiles>, std::less<>> held_;
  bool has_unread_records_ = false;  // whose files must then be spared
  Mutex changing_;
  Mutex sweeping_;
};

}  // namespace envd::bridge
