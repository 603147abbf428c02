#include "bridge/lifecycle/state_directory.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/loop.hpp"
#include "bridge/lifecycle/state_format.hpp"
#include "bridge/metrics/metrics.hpp"

namespace envd::bridge {
namespace {

constexpr std::string_view sandbox_folder = "sandboxes";
constexpr std::string_view snapshot_folder = "snapshots";
constexpr const char* event_file = "/events.jsonl";
constexpr const char* older_event_file = "/events.older.jsonl";

void report_unusable(const std::string& path, const Error& error) {
  post_to_loop([] { ++metrics().unusable_state_files; });
  // Only a damaged file is renamed. One that could not be read, or that a later release wrote, may be valid.
  const bool damaged = error.os_error == 0 && error.code != Code::unimplemented;
  const std::string aside = path + ".damaged";
  if (damaged && ::rename(path.c_str(), aside.c_str()) == 0) {
    log::error("set a damaged state file aside", {{"path", aside}, {"error", error.message}});
  } else {
    log::error("skipped a state file", {{"path", path}, {"error", error.message}});
  }
}

template <class Record>
Result<Record> load_one(const std::string& path, std::string_view name) {
  TRY_LET(text, read_file(path));
  Record record;
  TRY(from_state_file(text, record));
  if (name != record.id + ".json") return fail(Code::data_loss, "it is not named after the id in it");
  return record;
}

template <class Record>
Result<std::vector<Record>> load_all(const std::string& directory, std::string_view kind) {
  std::vector<Record> records;
  const std::string folder = fmt::format("{}/{}", directory, kind);
  TRY_LET(names, list_names(folder));
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}/{}", folder, name);
    if (name.ends_with(".tmp")) ::unlink(path.c_str());  // a write that a crash cut short
    if (!name.ends_with(".json")) continue;
    if (Result<Record> record = load_one<Record>(path, name)) {
      records.push_back(std::move(*record));
    } else {
      report_unusable(path, record.error());
    }
  }
  return records;
}

Result<std::string> read_tail(const std::string& path, std::size_t size) {
  TRY_LET(file, open_at(AT_FDCWD, path, O_RDONLY));
  const auto length = static_cast<std::size_t>(std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0));
  ::lseek(file.get(), static_cast<off_t>(length - std::min(length, size)), SEEK_SET);
  return read_all(file.get(), size);
}

Result<> append_line(const std::string& directory, std::string line, std::size_t limit) {
  const std::string path = directory + event_file;
  TRY_LET(file, open_at(AT_FDCWD, path, O_RDWR | O_CREAT | O_APPEND, 0600));
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  // Terminate a partial last line, left by a crash or a full disk, so that it does not corrupt this one.
  if (char last = 0; ::pread(file.get(), &last, 1, size - 1) == 1 && last != '\n') line.insert(0, "\n");
  TRY(write_all(file.get(), line + "\n"));
  const bool is_full = static_cast<std::size_t>(size) + line.size() >= limit;
  if (is_full && ::rename(path.c_str(), (directory + older_event_file).c_str()) < 0) {
    return os_error(errno, "cannot rename '{}'", path);
  }
  return {};
}

Task<Result<>> write_in(std::string parent, std::string id, std::optional<std::string> content) {
  auto job = [parent, path = fmt::format("{}/{}.json", parent, id), text = std::move(content)] {
    return text ? replace_file(path, *text, 0600) : remove_file(parent, path);
  };
  const Result<> outcome = co_await blocking(job);
  if (outcome) co_return {};
  log::error("cannot save state", {{"error", outcome.error().message}});
  co_return fail(Code::internal, "cannot save state: {}", outcome.error().message);
}

// Removes the file if there is no content.
Task<Result<>> write(std::string_view directory, std::string_view folder, std::string id,
                     std::optional<std::string> content) {
  return write_in(fmt::format("{}/{}", directory, folder), std::move(id), std::move(content));
}

}  // namespace

Result<Fd> StateDirectory::lock(const std::string& directory) {
  // Mode 0755, since parent directories may later hold files that other users need, such as templates in /var/lib/envd.
  TRY(make_directories(directory));
  TRY(make_private_directory(fmt::format("{}/{}", directory, sandbox_folder)));
  TRY(make_private_directory(fmt::format("{}/{}", directory, snapshot_folder)));
  TRY_LET(lock, open_at(AT_FDCWD, directory + "/lock", O_RDWR | O_CREAT, 0600));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) < 0) {
    if (errno == EWOULDBLOCK) return fail(Code::already_exists, "another bridge is using '{}'", directory);
    return os_error(errno, "cannot lock '{}'", directory);
  }
  return std::move(lock);
}

Result<std::vector<SandboxRecord>> StateDirectory::load_sandboxes() {
  return load_all<SandboxRecord>(directory_, sandbox_folder);
}

Result<std::vector<SnapshotRecord>> StateDirectory::load_snapshots() {
  TRY_LET(records, load_all<SnapshotRecord>(directory_, snapshot_folder));
  if (shared_.empty()) return std::move(records);
  TRY(make_private_directory(fmt::format("{}/{}", shared_, snapshot_folder)));
  // A crash between the two writes of `save_shared` leaves a local and a shared copy. Drop the local one.
  std::erase_if(records, [this](const SnapshotRecord& record) {
    const auto path_in = [&](std::string_view top) {
      return fmt::format("{}/{}/{}.json", top, snapshot_folder, record.id);
    };
    if (::access(path_in(shared_).c_str(), F_OK) < 0) return false;
    ::unlink(path_in(directory_).c_str());
    return true;
  });
  return std::move(records);
}

Task<Result<std::vector<SnapshotRecord>>> StateDirectory::load_shared_snapshots() {
  auto job = [directory = shared_] { return load_all<SnapshotRecord>(directory, snapshot_folder); };
  co_return co_await blocking(job);
}

Task<Result<>> StateDirectory::save_shared(SnapshotRecord record) const {
  const std::string& from = record.complete ? directory_ : shared_;
  const std::string& to = record.complete ? shared_ : directory_;
  CO_TRY(co_await write(to, snapshot_folder, record.id, to_state_file(record)));
  co_return co_await write(from, snapshot_folder, record.id, std::nullopt);
}

Task<Result<>> StateDirectory::save(const SandboxRecord& record) {
  return write(directory_, sandbox_folder, record.id, to_state_file(record));
}

Task<Result<>> StateDirectory::save(const SnapshotRecord& record) {
  if (!shared_.empty()) return save_shared(record);
  return write(directory_, snapshot_folder, record.id, to_state_file(record));
}

Task<Result<>> StateDirectory::erase(const SandboxRecord& record) {
  return write(directory_, sandbox_folder, record.id, {});
}
Task<Result<>> StateDirectory::erase(const SnapshotRecord& record) {
  return write(directory_, snapshot_folder, record.id, {});
}

std::string StateDirectory::load_events() {
  std::string text;
  for (const char* name : {event_file, older_event_file}) {
    const Result<std::string> part = read_tail(directory_ + name, event_bytes_ - std::min(event_bytes_, text.size()));
    if (part) text.insert(0, *part + "\n");
    if (!part && part.error().os_error != ENOENT) log::error("skipped events", {{"error", part.error().message}});
  }
  return text;
}

Task<Result<>> StateDirectory::append_event(std::string line) {
  auto job = [directory = directory_, text = std::move(line), limit = event_bytes_] {
    return append_line(directory, text, limit);
  };
  co_return co_await blocking(job);
}

}  // namespace envd::bridge
