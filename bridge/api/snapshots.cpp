#include "bridge/api/snapshots.hpp"

#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/utf8.hpp"

namespace envd::bridge {

// Keeps the launcher from being told to forget a snapshot while a guest is restored from it.
class Snapshots::Use {
 public:
  explicit Use(Entry& entry) : entry_(entry) { ++entry_.users; }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() {
    --entry_.users;
    entry_.released.notify();
  }

 private:
  Entry& entry_;
};

Result<> Snapshots::recover() {
  TRY_LET(records, store_.load_snapshots());
  for (SnapshotRecord& record : records) {
    if (record.complete) {
      const auto& added = entries_[record.id] = std::make_shared<Entry>();
      added->record = std::move(record);
    } else {
      (void)operations_.start(discard(std::move(record)));
    }
  }
  return {};
}

Task<> Snapshots::close() {
  if (store_.is_durable()) co_return;
  for (const auto& [id, kept] : std::exchange(entries_, {})) (void)operations_.start(discard(kept->record));
  co_await operations_.until_idle();
}

std::vector<const SnapshotRecord*> Snapshots::all() const {
  std::vector<const SnapshotRecord*> records;
  records.reserve(entries_.size());
  for (const auto& [id, kept] : entries_) records.push_back(&kept->record);
  return records;
}

const SnapshotRecord* Snapshots::find(std::string_view id_or_name) const {
  if (const auto found = entries_.find(id_or_name); found != entries_.end()) return &found->second->record;
  const SnapshotRecord* newest = nullptr;
  for (const auto& [id, kept] : entries_) {
    if (kept->record.name.empty() || kept->record.name != id_or_name) continue;
    if (!newest || kept->record.taken_at > newest->taken_at) newest = &kept->record;
  }
  return newest;
}

Result<std::shared_ptr<Snapshots::Entry>> Snapshots::entry(std::string_view id_or_name) const {
  if (const SnapshotRecord* record = find(id_or_name)) return entries_.at(record->id);
  return fail(Code::not_found, "template or snapshot '{}' was not found", printable(id_or_name.substr(0, 80)));
}

Task<Result<>> Snapshots::discard(SnapshotRecord record) {
  CO_TRY(co_await launcher_.forget_snapshot(record.id));
  co_return co_await store_.erase(record);
}

// The record is saved as not complete, which is how it stays for a fork.
Task<Result<SnapshotRecord>> Snapshots::capture(const Held& source) {
  CO_TRY(Fleet::check_running(source));
  CO_TRY(Fleet::check_launched(source));
  SnapshotRecord record;
  record.id = "snap-" + random_id(20);
  record.sandbox_id = source.record().id;
  record.access_token = source.record().access_token;
  record.settings = source.record().settings;
  record.taken_at = Timestamp::now();
  CO_TRY(co_await store_.save(record));

  const Result<> taken = co_await launcher_.snapshot(record.sandbox_id, record.id);
  if (!taken) {
    // A launcher that has no snapshots cannot forget one either.
    if (taken.error().status == 501) {
      (void)co_await store_.erase(record);
    } else {
      // One that was killed for taking too long has left the guest stopped.
      (void)co_await launcher_.resume(record.sandbox_id);
      (void)co_await discard(record);
    }
    co_return taken.error();
  }
  const Result<> greeted = co_await fleet_.after_snapshot(source);
  if (!greeted) {
    log::warn("no answer after a snapshot", {{"sandboxID", record.sandbox_id}, {"error", greeted.error().message}});
  }
  co_return std::move(record);
}

Task<Result<SnapshotRecord>> Snapshots::take(const Held& source, std::string name) {
  CO_TRY_LET(record, co_await capture(source));
  record.name = std::move(name);
  record.complete = true;
  const Result<> saved = co_await store_.save(record);
  if (!saved) {
    (void)co_await discard(record);
    co_return saved.error();
  }
  const auto& added = entries_[record.id] = std::make_shared<Entry>();
  added->record = record;
  log::info("snapshot taken", {{"sandboxID", record.sandbox_id}, {"snapshotID", record.id}});
  co_return std::move(record);
}

Task<Result<>> Snapshots::remove(std::string id_or_name) {
  CO_TRY_LET(doomed, entry(id_or_name));
  entries_.erase(doomed->record.id);
  while (doomed->users > 0) co_await doomed->released.wait();
  Result<> outcome = co_await discard(doomed->record);
  // Still listed, it can be deleted again.
  if (!outcome) entries_[doomed->record.id] = doomed;
  co_return std::move(outcome);
}

Task<Result<SandboxPtr>> Snapshots::restore(std::string id_or_name, SandboxRecord wish, Lifetime lifetime) {
  CO_TRY_LET(origin, entry(id_or_name));
  const Use use(*origin);
  co_return co_await fleet_.create(std::move(wish), lifetime, &origin->record);
}

Task<Result<>> Snapshots::roll_back(const Held& held, std::string id_or_name) {
  CO_TRY_LET(origin, entry(id_or_name));
  const Use use(*origin);
  co_return co_await fleet_.roll_back(held, origin->record);
}

Task<Result<std::vector<Result<SandboxPtr>>>> Snapshots::fork(Held source, std::size_t count, Lifetime lifetime) {
  CO_TRY_LET(origin, co_await capture(source));
  SandboxRecord wish;
  wish.template_id = source.record().template_id;
  wish.metadata = source.record().metadata;
  wish.policy = source.record().policy;
  {
    const Held released = std::move(source);
  }

  std::vector<Task<Result<SandboxPtr>>> restores;
  for (std::size_t i = 0; i < count; ++i) restores.emplace_back(fleet_.create(wish, lifetime, &origin)).start();
  std::vector<Result<SandboxPtr>> forks;
  for (auto& task : restores) {
    Result<SandboxPtr> forked = co_await task;
    forks.push_back(std::move(forked));
  }
  (void)co_await discard(origin);
  co_return std::move(forks);
}

}  // namespace envd::bridge
