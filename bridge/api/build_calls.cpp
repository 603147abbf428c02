// The build calls, in the order that E2B's SDKs make them: request a build, upload its files, start it, and poll.
#include <algorithm>
#include <limits>
#include <span>

#include "base/text.hpp"
#include "bridge/api/paging.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/templates.hpp"
#include "bridge/templates/names.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t hash_digits = 64;

using Entries = std::vector<const LogEntry*>;

struct BuildBody {
  std::string alias;  // an older name for `name`
  std::optional<std::string> name;
  std::vector<std::string> tags;
  std::int64_t cpu_count = 2;
  std::int64_t memory_mb = 1024;
  std::int64_t min_free_mb = BuildRecord().min_free_mb;

  void describe(Fields& f) {
    f.add("alias", alias).add("name", name).add("tags", tags);
    f.add("cpuCount", cpu_count).add("memoryMB", memory_mb).add("minFreeDiskMb", min_free_mb);
  }
};

// What the builder is told to do. It validates the steps itself, since its errors can name the failing step.
struct Instructions {
  std::string image;
  bool force = false;
  std::string start_command;
  std::string ready_command;
  std::string steps = "[]";

  void describe(Fields& f) {
    f.add("fromImage", image).add("force", force).add("startCmd", start_command).add("readyCmd", ready_command);
    f.raw("steps", steps);
  }
};

// `type` says which other fields there are.
struct RegistryLogin {
  std::string type;
  std::string username;
  std::string password;

  void describe(Fields& f) { f.add("type", type).validated(*this); }
  void validate(JsonObject& source) {
    if (type == "gcp") {
      username = "_json_key";
      source.require("serviceAccountJson", password);
    } else if (type == "registry") {
      source.require("username", username).require("password", password);
    } else if (!type.empty() && type != "aws") {
      source.reject("type", "must be registry, gcp or aws");
    }
  }
};

struct StartBody {
  Instructions instructions;
  std::string from_template;
  RegistryLogin login;

  void describe(Fields& f) {
    instructions.describe(f);
    f.add("fromTemplate", from_template).add("fromImageRegistry", login).validated(*this);
  }
  void validate(JsonObject& source) const {
    if (!instructions.image.empty() && !from_template.empty())
      source.reject("fromImage", "cannot go with fromTemplate");
    if (!instructions.steps.starts_with('[')) source.reject("steps", "must be an array");
  }
};

Result<Recipe> read_recipe(JsonObject& body) {
  StartBody given;
  body.read(given);
  if (given.login.type == "aws") {
    return fail(Code::unimplemented,
                "this bridge does not support AWS keys; give the username AWS and the password that "
                "`aws ecr get-login-password` prints");
  }
  TRY(finish(body));
  return Recipe{to_plain_json(given.instructions), given.from_template, given.login.username, given.login.password};
}

Result<Entries> entries_of_level(const Call& call, const BuildLog& log) {
  const std::string_view level = call.query.get("level");
  TRY_LET(least, severity(level.empty() ? "debug" : level));
  Entries entries;
  for (const LogEntry& entry : log.entries()) {
    if (level.empty() || *severity(entry.level) >= least) entries.push_back(&entry);
  }
  return entries;
}

// The page is given twice: as entries under one key, and as bare messages under the other.
Result<BuildProgress> progress_of(const Call& call, const TemplateRecord& record, const BuildRecord& build,
                                  std::span<const LogEntry* const> entries, std::string_view entries_key,
                                  std::string_view messages_key) {
  TRY_LET(limit, read_count(call.query, "limit", 0, largest_page));
  BuildProgress progress{.template_id = record.id,
                         .build_id = build.id,
                         .status = build.status,
                         .entries_key = entries_key,
                         .messages_key = messages_key,
                         .percent = build.has_ended() ? 100 : 0,
                         .error = build.failure};
  if (build.status == BuildStatus::error) progress.reason = {build.failure, build.failed_step};
  for (const LogEntry* entry : entries.first(std::min({entries.size(), limit, largest_page}))) {
    progress.entries.push_back(*entry);
    progress.messages.push_back(entry->message);
  }
  return progress;
}

// A build log may hold secrets, so only the owner may read it, even if the template is public.
Task<Result<TemplateRecord>> find_with_build_log(Call& call) {
  CO_TRY_LET(record, co_await find_template(call, call.id));
  CO_TRY(check_owner(call, record));
  const BuildRecord* build = record.build(call.second_id);
  if (!call.services.cluster || !build || build->status != BuildStatus::building) co_return std::move(record);
  co_await call.services.catalog.fail_if_abandoned(record.id, build->id);
  co_return co_await find_template(call, record.id);
}

}  // namespace

Task<Result<Reply>> request_build(Call& call) {
  CO_TRY(call.services.builds.check_present());
  CO_TRY_LET(body, read_body<BuildBody>(call));
  CO_TRY_LET(tags, clean_tags(body.tags));
  BuildRecord build{.size = {body.cpu_count, body.memory_mb}, .min_free_mb = body.min_free_mb};
  build.idempotency = identify(call.idempotency_key, "", call.body);
  CO_TRY(check_build_size(build));
  const Reference reference = Reference::parse(body.name.value_or(body.alias));
  CO_TRY(check_template_name(reference.name));
  CO_TRY_LET(tag, clean_tag(reference.tag));
  if ((reference.has_tag || tags.empty()) && std::ranges::count(tags, tag) == 0) tags.insert(tags.begin(), tag);
  build.wanted_tags = tags;
  CO_TRY(co_await check_team_has_room(call, build));

  CO_TRY_LET(added, co_await call.services.catalog.add_build(call.team.name, reference.name, std::move(build)));
  CO_TRY_LET(record, co_await find_template(call, added.template_id));
  const RequestedBuild answer{{record.id, record.is_public, record.names}, {added.build_id, tags}};
  co_return json_reply(202, answer);
}

Task<Result<Reply>> get_upload_link(Call& call) {
  CO_TRY(call.services.builds.check_present());
  CO_TRY_LET(record, co_await find_built_template(call, call.id));
  const Resources any_disk{.disk_mb = 1};
  CO_TRY(co_await call.services.admission.admit_within_team(call.team.name, any_disk));
  const std::string hash = to_lower(call.second_id);
  if (hash.size() != hash_digits || hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
    co_return fail(Code::invalid_argument, "the hash of a step's files is {} hex digits", hash_digits);
  }
  const std::string path = call.services.catalog.path("uploads", fmt::format("{}-{}", record.id, hash));
  const bool is_present = co_await Uploads::renew(path);
  std::string url = fmt::format("{}{}?token={}", call.origin, upload_route, call.services.uploads.permit(path));
  if (call.services.cluster) url += "&node=" + call.services.cluster->tag();
  const UploadLink link{is_present, url};
  co_return json_reply(201, link);
}

Task<Result<Reply>> start_build(Call& call) {
  CO_TRY(call.services.builds.check_present());
  CO_TRY_LET(record, co_await find_built_template(call, call.id));
  CO_TRY_LET(recipe, read_recipe(call.body));
  Admission::Reservation reservation;
  if (const BuildRecord* build = record.build(call.second_id); build && build->status == BuildStatus::waiting) {
    CO_TRY_LET(admitted, co_await admit_build(call, *build));
    reservation = std::move(admitted);
  }
  CO_TRY(co_await call.services.builds.start(record.id, call.second_id, std::move(recipe), call.idempotency_key));
  co_return Reply(202);
}

Task<Result<Reply>> get_build_status(Call& call) {
  CO_TRY_LET(offset, read_count(call.query, "logsOffset", 0, 0));
  CO_TRY_LET(record, co_await find_with_build_log(call));
  CO_TRY_LET(build, find_build(record, call.second_id));
  const std::shared_ptr<const BuildLog> log = co_await call.services.builds.log_of(build->id);
  CO_TRY_LET(entries, entries_of_level(call, *log));
  const auto page = std::span(entries).subspan(std::min(offset, entries.size()));
  CO_TRY_LET(progress, progress_of(call, record, *build, page, "logEntries", "logs"));
  if (!log->entries().empty()) progress.phase = log->entries().back().step;
  co_return json_reply(200, progress);
}

Task<Result<Reply>> get_build_logs(Call& call) {
  CO_TRY_LET(is_backward, read_is_backward(call.query));
  CO_TRY_LET(cursor, read_count(call.query, "cursor", 0, is_backward ? std::numeric_limits<std::size_t>::max() : 0));
  CO_TRY_LET(record, co_await find_with_build_log(call));
  CO_TRY_LET(build, find_build(record, call.second_id));
  const std::shared_ptr<const BuildLog> log = co_await call.services.builds.log_of(build->id);
  CO_TRY_LET(entries, entries_of_level(call, *log));
  std::erase_if(entries, [&](const LogEntry* entry) {
    const auto millis = static_cast<std::size_t>(entry->time.unix_millis());
    return is_backward ? millis > cursor : millis < cursor;
  });
  if (is_backward) std::ranges::reverse(entries);
  CO_TRY_LET(progress, progress_of(call, record, *build, entries, "logs", "lines"));
  co_return json_reply(200, progress);
}

}  // namespace envd::bridge
