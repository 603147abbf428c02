#include "bridge/logs/sandbox_logs.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/shared/storage.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::bridge {
namespace {

constexpr std::string_view suffix = ".jsonl";
constexpr std::int64_t kept_seconds = 7LL * 24 * 3600;
constexpr std::size_t block_size = 4096;
constexpr std::size_t max_in_memory = 8 << 20;
constexpr Duration batch_time = 100ms;

// Rounds up to whole blocks, as the disk does. That also bounds the number of logs.
std::size_t on_disk(std::size_t size) { return (size + block_size - 1) / block_size * block_size; }

void keep_newer_half(std::string& text) {
  if (text.size() > SandboxLogs::largest_log)
    text.erase(0, text.find('\n', text.size() - SandboxLogs::largest_log / 2) + 1);
}

struct Append {
  std::string sandbox_id;
  std::string path;
  std::string text;
  std::size_t size = 0;  // the file's size after the append
};

Result<> perform(Append& append) {
  TRY_LET(file, open_at(AT_FDCWD, append.path, O_RDWR | O_CREAT | O_APPEND, 0600));
  const off_t end = ::lseek(file.get(), 0, SEEK_END);
  append.size = static_cast<std::size_t>(end);
  // Terminate a partial last line, left by a crash or a full disk, so that it does not corrupt the next one.
  if (char last = 0; ::pread(file.get(), &last, 1, end - 1) == 1 && last != '\n') append.text.insert(0, "\n");
  if (append.size + append.text.size() <= SandboxLogs::largest_log) {
    append.size += append.text.size();
    return write_all(file.get(), append.text);
  }
  TRY_LET(text, read_file(append.path));
  keep_newer_half(text += append.text);
  append.size = text.size();
  return replace_file(append.path, text, 0600);
}

}  // namespace

Result<> SandboxLogs::open(std::string directory) {
  directory_ = std::move(directory);
  TRY(make_private_directory(directory_));
  TRY_LET(names, list_names(directory_));
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}/{}", directory_, name);
    if (name.ends_with(".tmp")) ::unlink(path.c_str());
    struct stat file{};
    if (!name.ends_with(suffix) || ::stat(path.c_str(), &file) < 0) continue;
    const auto [id, team] = cut(std::string_view(name).substr(0, name.size() - suffix.size()), '.');
    if (by_id_.contains(id)) continue;
    const auto log = logs_.insert(logs_.end(), {std::string(id), std::string(team), file.st_mtim.tv_sec});
    by_id_[log->sandbox_id] = log;
    set_size(*log, static_cast<std::size_t>(file.st_size));
  }
  logs_.sort([](const Log& a, const Log& b) { return a.written_at < b.written_at; });
  return {};
}

std::string SandboxLogs::path_of(const Log& log) const {
  return fmt::format("{}/{}.{}{}", directory_, log.sandbox_id, log.team, suffix);
}

void SandboxLogs::set_size(Log& log, std::size_t size) {
  bytes_ = bytes_ - on_disk(log.size) + on_disk(size);
  log.size = size;
}

void SandboxLogs::drop(Logs::iterator log) {
  if (!directory_.empty()) paths_to_remove_.push_back(path_of(*log));
  set_size(*log, 0);
  unwritten_ids_.erase(log->sandbox_id);
  by_id_.erase(log->sandbox_id);
  logs_.erase(log);
}

void SandboxLogs::drop_old() {
  const std::size_t limit = directory_.empty() ? std::min(limit_, max_in_memory) : limit_;
  const std::int64_t oldest = Timestamp::now().seconds - kept_seconds;
  while (!logs_.empty() && (bytes_ > limit || logs_.front().written_at < oldest)) drop(logs_.begin());
}

void SandboxLogs::add(const Endpoint& sandbox, const SandboxLogEntry& entry) {
  // Another team may reuse a registered guest's id, and must not see the old log.
  if (const auto known = by_id_.find(sandbox.id()); known != by_id_.end() && known->second->team != sandbox.team)
    drop(known->second);
  if (!by_id_.contains(sandbox.id())) by_id_[sandbox.id()] = logs_.insert(logs_.end(), {sandbox.id(), sandbox.team});
  const Logs::iterator log = by_id_.at(sandbox.id());
  logs_.splice(logs_.end(), logs_, log);

  const std::size_t written = log->size - log->unwritten.size();
  log->unwritten += to_json(entry, plain_json) + "\n";
  keep_newer_half(log->unwritten);
  log->written_at = Timestamp::now().seconds;
  set_size(*log, written + log->unwritten.size());
  if (!directory_.empty()) unwritten_ids_.insert(sandbox.id());
  drop_old();
  write_soon();
}

void SandboxLogs::write_soon() {
  if (!directory_.empty() && writer_.size() == 0) writer_.spawn(keep_writing());
}

Task<> SandboxLogs::keep_writing() {
  while (!is_suspended_ && (!unwritten_ids_.empty() || !paths_to_remove_.empty())) {
    co_await sleep_for(batch_time);
    const Mutex::Lock turn = co_await writing_.lock();
    if (!is_suspended_) co_await flush();
  }
}

// The caller holds `writing_`, and is not cancelled.
Task<> SandboxLogs::flush() {
  std::vector<Append> appends;
  for (const std::string& id : std::exchange(unwritten_ids_, {})) {
    Log& log = *by_id_.at(id);
    appends.push_back({id, path_of(log)});
    appends.back().text.swap(log.unwritten);
  }
  auto job = [to_remove = std::exchange(paths_to_remove_, {}), batch = std::move(appends)]() mutable {
    for (const std::string& path : to_remove) ::unlink(path.c_str());
    for (Append& append : batch) {
      if (const Result<> done = perform(append); !done)
        log::error("cannot write a sandbox's log", {{"sandboxID", append.sandbox_id}, {"error", done.error().message}});
    }
    return std::move(batch);
  };
  const std::vector<Append> done = co_await blocking(job);
  for (const Append& append : done) {
    if (const auto log = by_id_.find(append.sandbox_id); log != by_id_.end())
      set_size(*log->second, append.size + log->second->unwritten.size());
  }
}

Task<Result<std::vector<SandboxLogEntry>>> SandboxLogs::read(std::string sandbox_id, std::string team) {
  const Mutex::Lock turn = co_await writing_.lock();
  drop_old();
  write_soon();
  const auto found = by_id_.find(sandbox_id);
  if (found == by_id_.end() || !may_see(team, found->second->team))
    co_return fail(Code::not_found, "sandbox '{}' was not found", excerpt(sandbox_id));

  const Log& log = *found->second;
  auto job = [path = log.size > log.unwritten.size() ? path_of(log) : "", unwritten = log.unwritten] {
    const Result<std::string> written = path.empty() ? std::string() : read_file(path);
    const std::string text = fmt::format("{}\n{}", written ? *written : "", unwritten);
    std::vector<SandboxLogEntry> entries;
    for (const std::string_view line : lines(text)) {
      SandboxLogEntry entry;
      if (!decode_json(line, entry)) continue;
      // Commands are fetched from the guest some time after they ran, so a few entries belong earlier.
      const auto place = std::ranges::upper_bound(entries, entry.time, {}, &SandboxLogEntry::time);
      entries.insert(place, std::move(entry));
    }
    return entries;
  };
  co_return co_await blocking(job);
}

Task<> SandboxLogs::suspend() {
  const Mutex::Lock turn = co_await writing_.lock();
  if (!std::exchange(is_suspended_, true) && !directory_.empty()) co_await flush();
}

void SandboxLogs::resume() {
  is_suspended_ = false;
  write_soon();
}

}  // namespace envd::bridge
