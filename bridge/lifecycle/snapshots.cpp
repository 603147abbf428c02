#include "bridge/lifecycle/snapshots.hpp"

#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/secret.hpp"
#include "base/utf8.hpp"

namespace envd::bridge {

// Prevents a snapshot's deletion while a guest is restored from it.
class Snapshots::Use {
 public:
  explicit Use(EntryPtr entry) : entry_(std::move(entry)) { ++entry_->users; }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() {
    --entry_->users;
    entry_->released.notify();
  }

 private:
  EntryPtr entry_;
};

Result<> Snapshots::recover() {
  TRY_LET(records, parts_.store.load_snapshots());
  records_.share(parts_.store.shared_snapshots_version());
  std::map<std::string, EntryPtr> loaded;
  for (const SnapshotRecord& record : records) (loaded[record.id] = std::make_shared<Entry>())->record = record;
  for (const auto& [id, sandbox] : fleet_.all()) {
    const auto origin = loaded.find(sandbox->record().intent.origin_id);
    if (origin != loaded.end()) (void)parts_.operations.start(keep_during_recovery(origin->second, id));
  }
  for (const auto& [id, kept] : loaded) {
    if (kept->record.complete) {
      listed_[id] = kept;
      kept->is_saved_here = records_.is_shared();
      if (kept->is_saved_here) (void)parts_.operations.start(publish(kept));
    } else {
      (void)parts_.operations.start(discard(kept));
    }
  }
  return {};
}

Task<Result<>> Snapshots::reload() {
  CO_TRY_LET(records, co_await parts_.store.load_shared_snapshots());
  auto before = listed_;
  std::erase_if(listed_, [](const auto& entry) { return !entry.second->is_saved_here; });
  for (const SnapshotRecord& record : records) {
    const EntryPtr& known = before[record.id];
    (listed_[record.id] = known ? known : std::make_shared<Entry>())->record = record;
  }
  co_return {};
}

// Keeps the snapshot in use while the fleet redoes an interrupted rollback, by waiting for the sandbox's lock.
Task<Result<>> Snapshots::keep_during_recovery(EntryPtr origin, std::string sandbox_id) {
  const Use use(std::move(origin));
  CO_TRY(co_await fleet_.hold(std::move(sandbox_id)));
  co_return {};
}

Task<> Snapshots::close() {
  if (!parts_.store.is_durable()) {
    for (const auto& [id, kept] : std::exchange(listed_, {})) (void)parts_.operations.start(discard(kept));
  }
  co_await parts_.operations.until_idle();
  retries_.cancel();
}

std::vector<const SnapshotRecord*> Snapshots::all() const {
  std::vector<const SnapshotRecord*> records;
  records.reserve(listed_.size());
  for (const auto& [id, kept] : listed_) records.push_back(&kept->record);
  return records;
}

const SnapshotRecord* Snapshots::find(std::string_view id_or_name, std::string_view team) const {
  if (const auto found = listed_.find(id_or_name); found != listed_.end() && may_see(team, found->second->record.team))
    return &found->second->record;
  const SnapshotRecord* newest = nullptr;
  for (const auto& [id, kept] : listed_) {
    if (kept->record.name.empty() || kept->record.name != id_or_name || kept->record.team != team) continue;
    if (!newest || kept->record.taken_at > newest->taken_at) newest = &kept->record;
  }
  return newest;
}

Result<std::string> Snapshots::id_of(std::string_view id_or_name, std::string_view team) const {
  if (const SnapshotRecord* record = find(id_or_name, team)) return record->id;
  return fail(Code::not_found, "template or snapshot '{}' was not found", excerpt(id_or_name));
}

Result<Snapshots::EntryPtr> Snapshots::entry(std::string_view id_or_name) const {
  TRY_LET(id, id_of(id_or_name, operator_team));
  return listed_.at(id);
}

Task<Result<>> Snapshots::discard(EntryPtr entry) {
  while (entry->users > 0) co_await entry->released.wait();
  co_return co_await discard(entry->record);
}

Task<Result<>> Snapshots::discard(SnapshotRecord record) {
  Result<> outcome = co_await parts_.machines.forget_snapshot(record.id);
  if (outcome) outcome = co_await parts_.store.erase(record);
  if (!outcome) retries_.spawn(discard_later(std::move(record)));
  co_return std::move(outcome);
}

Task<> Snapshots::discard_later(SnapshotRecord record) {
  co_await sleep_for(retry_interval_);
  (void)parts_.operations.start(discard(std::move(record)));
}

// Saves the record as incomplete, and takes the snapshot. A fork's record stays incomplete.
Task<Result<SnapshotRecord>> Snapshots::capture(const Held& source, bool keep_memory) {
  co_await fleet_.settle(source);
  SnapshotRecord record;
  record.id = "snap-" + random_id(20);
  record.team = source.record().team;
  record.sandbox_id = source.record().id;
  record.access_token = source.record().access.access_token;
  record.settings = source.record().settings;
  record.network = source.record().access.network;
  record.mounts = source.record().access.mounts;
  record.public_traffic = source.record().access.public_traffic;
  record.size = source.record().size;
  record.taken_at = Timestamp::now();
  const Request request = request::Snapshot{record.id, keep_memory};
  CO_TRY(decide(source.record(), request, record.taken_at));  // a dry run, so that a refusal leaves nothing to clean up
  CO_TRY(co_await parts_.store.save(record));

  const Result<> taken = co_await fleet_.run(source, request);
  if (taken) co_return std::move(record);
  // A launcher that does not support snapshots may not support forget-snapshot either.
  Result<> erased = taken.error();
  if (taken.error().code == Code::unimplemented) erased = co_await parts_.store.erase(record);
  if (!erased) (void)co_await discard(record);
  co_return taken.error();
}

Task<Result<SnapshotRecord>> Snapshots::take(std::string sandbox_id, std::string name, bool keep_memory) {
  const auto added = std::make_shared<Entry>();
  Admission::Reservation reservation;
  {
    CO_TRY_LET(source, co_await fleet_.hold(std::move(sandbox_id)));
    CO_TRY_LET(admitted,
               co_await parts_.admission.admit(source.record().team, resources_of_image(source.record().size)));
    reservation = std::move(admitted);
    CO_TRY_LET(record, co_await capture(source, keep_memory));
    added->record = std::move(record);
  }
  added->record.name = std::move(name);
  const Result<> published = co_await publish(added);
  if (!published) {
    (void)co_await discard(added->record);
    co_return published.error();
  }
  log::info("snapshot taken", {{"sandboxID", added->record.sandbox_id}, {"snapshotID", added->record.id}});
  co_return added->record;
}

Task<Result<>> Snapshots::publish(EntryPtr entry) {
  SnapshotRecord record = entry->record;
  if (records_.is_shared()) CO_TRY(co_await parts_.machines.share_snapshot(record.id));
  const auto turn = co_await records_.take_turn();
  CO_TRY(turn);
  if (entry->is_saved_here && !listed_.contains(record.id)) co_return {};  // it was deleted meanwhile
  record.complete = true;
  CO_TRY(co_await amend(entry, record));
  entry->is_saved_here = false;
  listed_[record.id] = entry;
  co_return {};
}

Task<Result<>> Snapshots::amend(EntryPtr entry, SnapshotRecord record) {
  CO_TRY(co_await parts_.store.save(record));
  entry->record = std::move(record);
  co_return {};
}

Task<Result<>> Snapshots::remove(std::string id_or_name) {
  CO_TRY_LET(removed, co_await unlist(std::move(id_or_name)));
  co_return co_await discard(removed);
}

Task<Result<Snapshots::EntryPtr>> Snapshots::unlist(std::string id_or_name) {
  const auto turn = co_await records_.take_turn();
  CO_TRY(turn);
  CO_TRY_LET(removed, entry(id_or_name));
  // Clear the name from older snapshots first, so that after a crash it cannot resolve to one of them.
  const auto listed = listed_;
  for (const auto& [id, other] : listed) {
    SnapshotRecord record = other->record;
    if (record.team != removed->record.team) continue;
    if (record.name.empty() || record.name != removed->record.name || record.taken_at >= removed->record.taken_at)
      continue;
    record.name.clear();
    CO_TRY(co_await amend(other, std::move(record)));
  }
  SnapshotRecord record = removed->record;
  record.complete = false;
  const Result<> saved = co_await amend(removed, std::move(record));
  if (records_.is_shared()) CO_TRY(saved);
  // Deleting is how a full disk is freed, so continue if the save failed. After a crash, a half-deleted snapshot may
  // then be listed.
  if (!saved) log::warn("deleting a snapshot with its intent unsaved", {{"snapshotID", removed->record.id}});
  listed_.erase(removed->record.id);
  co_return removed;
}

Task<Result<SandboxPtr>> Snapshots::restore(std::string id_or_name, SandboxRecord record, request::Create request) {
  CO_TRY_LET(origin, entry(id_or_name));
  const Use use(origin);
  request.origin = origin->record;
  co_return co_await fleet_.create(std::move(record), request);
}

Task<Result<>> Snapshots::roll_back(std::string sandbox_id, std::string id_or_name,
                                    std::optional<NetworkRules> network) {
  CO_TRY_LET(held, co_await fleet_.hold(std::move(sandbox_id)));
  CO_TRY_LET(origin, entry(id_or_name));
  const Use use(origin);
  const Request request = request::RollBack{origin->record, std::move(network)};
  co_return co_await fleet_.run(held, request);
}

Task<Result<std::vector<Result<SandboxPtr>>>> Snapshots::fork(std::string sandbox_id, ForkRequest request) {
  SandboxRecord copy;
  request::Create creation{request.timeout};
  {
    CO_TRY_LET(source, co_await fleet_.hold(std::move(sandbox_id)));
    creation.expected_size = source.record().size;
    // With no room for even one copy, the snapshot would be taken for nothing.
    CO_TRY(parts_.admission.check_takes_creates());
    CO_TRY(co_await parts_.admission.admit(source.record().team, resources_of_sandbox(creation.expected_size)));
    CO_TRY_LET(origin, co_await capture(source, true));
    creation.origin = std::move(origin);
    const SandboxRecord& parent = source.record();
    copy = {.team = parent.team,
            .access = parent.access,
            .template_id = parent.template_id,
            .idempotency = request.idempotency,
            .metadata = parent.metadata,
            .policy = parent.policy};
  }

  std::vector<Task<Result<SandboxPtr>>> restores;
  restores.reserve(request.count);
  while (restores.size() < request.count) restores.push_back(parts_.operations.start(fleet_.create(copy, creation)));
  std::vector<Result<SandboxPtr>> forks;
  for (auto& task : restores) {
    Result<SandboxPtr> forked = co_await task;
    forks.push_back(std::move(forked));
  }
  (void)co_await discard(*creation.origin);
  co_return std::move(forks);
}

}  // namespace envd::bridge
