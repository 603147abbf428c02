#include "bridge/templates/builds.hpp"

#include <algorithm>
#include <filesystem>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/utf8.hpp"

namespace envd::bridge {
namespace {

constexpr Duration longest_turn = 24h;
constexpr Duration between_sweeps = 10min;
constexpr Duration between_log_saves = 1s;
constexpr std::string_view superseded = "a newer one has been started";

// Cached at start-up: after a package upgrade, /proc/self/exe names a deleted file.
const std::string& own_program() {
  static const std::string path = std::filesystem::read_symlink("/proc/self/exe");
  return path;
}

bool wants_same_tag(const BuildRecord& a, const BuildRecord& b) {
  return std::ranges::find_first_of(a.wanted_tags, b.wanted_tags) != a.wanted_tags.end();
}

}  // namespace

struct Builds::Job {
  void say(std::string level, std::string message) {
    log->add({Timestamp::now(), std::move(level), step, std::move(message)});
  }
  void cancel(std::string_view reason) {
    if (!cancellation) cancellation = fail(Code::canceled, "the build was canceled: {}", reason);
    if (warming) warming->abandon();
    canceled.notify();
  }
  Task<> until_canceled() {
    while (!cancellation) co_await canceled.wait();
  }

  std::string template_id;
  std::string team;
  std::optional<FileLock> lock;
  BuildRecord build;
  Recipe recipe;
  std::string base_directory;
  std::string source_directory;
  std::vector<std::shared_ptr<BuildFiles>> inputs;
  std::shared_ptr<BuildFiles> warming;
  std::string step = "base";
  std::shared_ptr<BuildLog> log = std::make_shared<BuildLog>();
  std::optional<Error> cancellation;
  Event canceled;
  std::size_t saved_entries = 0;
  Mutex saving;
  bool has_ended = false;
  Event ended;
};

Builds::Builds(BuildOptions options, Catalog& catalog, Fleet& fleet, FleetParts parts)
    : options_(std::move(options)),
      catalog_(catalog),
      fleet_(fleet),
      parts_(parts),
      turns_(options_.max_at_once, longest_turn) {}

Result<> Builds::check_present() const {
  if (options_.builder.empty()) return fail(Code::unimplemented, "this bridge was started with no --builder");
  return {};
}

void Builds::recover() {
  if (check_present()) running_.spawn(clean_up_after_builder());
  if (check_present() || !catalog_.all().empty()) upkeep_.spawn(keep_swept());
}

Task<> Builds::close() {
  upkeep_.cancel();
  for (const auto& [id, job] : jobs_) job->cancel("the bridge is stopping");
  co_await running_.until_empty();
}

Task<Result<std::string>> Builds::directory_of(Job& job, std::string reference) {
  CO_TRY_LET(built, catalog_.locate(reference, job.team));
  if (built) co_return job.inputs.emplace_back(built)->directory;
  CO_TRY_LET(templates, co_await parts_.machines.templates());
  std::erase_if(templates, [](const TemplateInfo& info) { return !info.is_hand_made; });
  const TemplateInfo* found = named(templates, reference);
  if (!found) co_return fail(Code::not_found, "template '{}' was not found", excerpt(reference));
  if (found->directory.empty()) co_return fail(Code::unimplemented, "the launcher's templates cannot be built on");
  co_return found->directory;
}

Task<Result<>> Builds::start(std::string template_id, std::string build_id, Recipe recipe,
                             std::string idempotency_key) {
  CO_TRY(check_present());
  auto job = std::make_shared<Job>();
  job->template_id = template_id;
  job->recipe = std::move(recipe);
  const TemplateRecord* known = catalog_.find(template_id, operator_team);
  if (const BuildRecord* build = known ? known->build(build_id) : nullptr;
      build && build->status == BuildStatus::waiting) {
    // The lock is already held if a retry of this call started the build first.
    Result<FileLock> lock = co_await FileLock::take(catalog_.lock_path(build_id), FileLock::Mode::exclusive, 2s);
    if (!lock && lock.error().code != Code::unavailable) co_return lock.error();
    if (lock) job->lock.emplace(std::move(*lock));
  }

  bool is_repeat = false;
  const Catalog::Edit begin = [&](TemplateRecord& record) -> Result<> {
    BuildRecord* build = record.build(build_id);
    if (!build) return fail(Code::not_found, "build '{}' was not found", excerpt(build_id));
    is_repeat = !idempotency_key.empty() && build->start_key == idempotency_key;
    if (is_repeat) return {};
    if (build->status != BuildStatus::waiting || !job->lock)
      return fail(Code::invalid_argument, "this build has been started already");
    build->status = BuildStatus::building;
    build->start_key = idempotency_key;
    build->updated_at = Timestamp::now();
    job->build = *build;
    job->team = record.team;
    // A superseded build on another node keeps running, but is marked as failed so that it does not get its tags.
    for (BuildRecord& other : record.builds) {
      if (other.status == BuildStatus::building && other.id != build_id && !jobs_.contains(other.id) &&
          wants_same_tag(other, *build))
        other.set_failed("base", fmt::format("the build was canceled: {}", superseded));
    }
    return {};
  };
  CO_TRY(co_await catalog_.change(template_id, begin));
  if (is_repeat) co_return {};

  for (const auto& [id, other] : jobs_) {
    if (other->template_id == template_id && wants_same_tag(other->build, job->build)) other->cancel(superseded);
  }
  jobs_[build_id] = job;
  running_.spawn(run(job));
  co_return {};
}

Task<Result<>> Builds::remove(std::string template_id) {
  CO_TRY(co_await catalog_.remove(template_id));
  for (const auto& [id, job] : jobs_) {
    if (job->template_id == template_id) job->cancel("its template was deleted");
  }
  co_await sweep();
  co_return {};
}

BuilderRequest Builds::clean_up_request() const { return {options_.workspace, options_.launcher, own_program()}; }

BuilderRequest Builds::request_for(const Job& job) const {
  BuilderRequest request = clean_up_request();
  request.job = {.egress_flags = options_.egress_flags,
                 .egress_proxy = options_.egress_proxy,
                 .team = job.team,
                 .output = catalog_.path("builds", job.build.id),
                 .uploads = catalog_.path("uploads", job.template_id + "-"),
                 .base_directory = job.base_directory,
                 .source_directory = job.source_directory,
                 .size = job.build.size,
                 .min_free_mb = job.build.min_free_mb,
                 .ready_timeout = build_ready_timeout.count(),
                 .recipe = job.recipe};
  return request;
}

// The launcher saves a warm template at its first create.
Task<Result<SandboxRecord>> Builds::warm_up(std::string template_id, std::string build_id) {
  const SandboxRecord hidden{.pooled = true, .template_id = fmt::format("{}:{}", template_id, build_id)};
  const request::Create request;
  CO_TRY_LET(guest, co_await fleet_.create(hidden, request));
  SandboxRecord record = guest->record();
  (void)co_await fleet_.discard(guest);
  co_return std::move(record);
}

Task<Result<>> Builds::attempt(Job& job) {
  if (jobs_.size() > options_.max_at_once) job.say("info", "Waiting for other builds to finish");
  const std::optional<Throttle::Slot> turn = co_await unless(job.until_canceled(), turns_.enter());
  if (job.cancellation) co_return *job.cancellation;

  const bool from_image = job.recipe.from_template.empty();
  const std::string source = from_image ? "base" : job.recipe.from_template;
  const Result<std::string> directory = co_await directory_of(job, source);
  if (!directory && from_image) co_return directory.error().with_context("an image boots with the kernel of 'base'");
  CO_TRY(directory);
  (from_image ? job.base_directory : job.source_directory) = *directory;

  const std::shared_ptr<BuildFiles> files = catalog_.hold(job.build.id);
  const auto on_entry = [&job](const LogEntry& entry) {
    job.step = entry.step;
    if (entry.level != "error") job.log->add(entry);  // `run` logs the failure
  };
  const Result<> made =
      co_await run_builder(options_.builder, "job", to_plain_json(request_for(job)), on_entry, job.until_canceled());
  if (!made) co_await clean_up_after_builder();
  if (job.cancellation) co_return *job.cancellation;
  CO_TRY(made);

  job.step = "finalize";
  job.say("info", "Starting the template, to save it warm");
  job.warming = files;
  const Result<SandboxRecord> guest = co_await warm_up(job.template_id, files->build_id);
  job.warming.reset();
  if (job.cancellation) co_return *job.cancellation;
  CO_TRY(guest);

  const Catalog::Edit publish = [&](TemplateRecord& record) -> Result<> {
    if (job.cancellation) return *job.cancellation;
    BuildRecord* const running = record.build(job.build.id);
    if (!running || running->has_ended()) return fail(Code::canceled, "the build was canceled: {}", superseded);
    BuildRecord& build = *running;
    build.status = BuildStatus::ready;
    build.size.disk_size_mb = guest->size.disk_size_mb;
    build.envd_version = guest->envd_version;
    build.updated_at = Timestamp::now();
    for (const std::string& tag : build.wanted_tags) record.tags[tag] = {build.id, build.updated_at};
    return {};
  };
  co_await save_log(job);
  co_return co_await catalog_.change(job.template_id, publish);
}

// Other nodes read the log file, so it must be complete before the record says that the build has ended.
Task<> Builds::save_log(Job& job) {
  const Mutex::Lock turn = co_await job.saving.lock();
  if (std::exchange(job.saved_entries, job.log->entries().size()) == job.log->entries().size()) co_return;
  auto save = [path = catalog_.path("logs", job.build.id), log = *job.log] { return log.save(path); };
  const Result<> outcome = co_await blocking(save);
  if (!outcome) log::warn("cannot save a build's log", {{"buildID", job.build.id}, {"error", outcome.error().message}});
}

// Saves the log periodically, so that after a crash it shows how far the build got.
Task<> Builds::keep_log_saved(Job& job) {
  while (!job.has_ended) {
    co_await within(between_log_saves, job.ended.next());
    co_await save_log(job);
  }
}

Task<> Builds::run(std::shared_ptr<Job> job) {
  const std::string& id = job->build.id;
  log::info("build started", {{"templateID", job->template_id}, {"buildID", id}});
  Task<> saving = keep_log_saved(*job);
  saving.start();
  const Result<> outcome = co_await attempt(*job);
  if (!outcome) {
    const std::string failure = job->log->add_failure(outcome.error().message, job->step);
    co_await save_log(*job);
    co_await catalog_.fail_build(job->template_id, id, job->step, failure);
  }
  log::info(outcome ? "build is ready" : "build failed", {{"buildID", id}, {"step", job->step}});
  job->has_ended = true;
  job->ended.notify();
  co_await saving;
  last_log_ = {id, job->log};
  job->inputs.clear();
  job->lock.reset();
  jobs_.erase(id);
  co_await sweep();
}

// A builder that was killed has left its guest running.
Task<> Builds::clean_up_after_builder() {
  const auto ignore = [](const LogEntry&) {};
  const Result<> swept =
      co_await run_builder(options_.builder, "sweep", to_plain_json(clean_up_request()), ignore, sleep_for(5min));
  if (!swept) log::warn("cannot clean up after the builder", {{"error", swept.error().message}});
}

Task<> Builds::sweep() {
  co_await catalog_.sweep();
  // Listing its templates makes the launcher drop its own copies of the deleted builds.
  (void)co_await parts_.operations.start(parts_.machines.templates());
}

Task<> Builds::keep_swept() {
  while (true) {
    co_await catalog_.sweep();
    co_await sleep_for(between_sweeps);
  }
}

Task<std::shared_ptr<const BuildLog>> Builds::log_of(std::string build_id) {
  if (const auto job = jobs_.find(build_id); job != jobs_.end()) co_return job->second->log;
  // Skip the cache in a cluster, since the log of a build on another node may still be growing.
  if (last_log_.first == build_id && !catalog_.is_shared()) co_return last_log_.second;
  auto load = [path = catalog_.path("logs", build_id)] { return BuildLog::load(path); };
  BuildLog log = co_await blocking(load);
  last_log_ = {build_id, std::make_shared<BuildLog>(std::move(log))};
  co_return last_log_.second;
}

}  // namespace envd::bridge
